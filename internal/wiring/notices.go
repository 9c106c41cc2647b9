package wiring

import (
	"fmt"
	"net/netip"

	"github.com/master/master/internal/components/addons"
	"github.com/master/master/internal/components/apiserver"
	"github.com/master/master/internal/components/etcd"
	"github.com/master/master/pkg/config"
)

// notices describes the settings that are valid, but will not do what their author expects.
func notices(s *Spec) (notices []string) {
	cfg := s.Config
	bind := netip.MustParseAddr(cfg.BindAddress).Unmap()
	if bind.IsUnspecified() && cfg.AdvertiseAddress == "" && s.Advertised.IsLoopback() {
		notices = append(notices, "This host has no default route, so the API server advertises loopback; set --advertise-address for other hosts")
	}
	if bind.IsLoopback() && !s.Advertised.IsLoopback() {
		notices = append(notices, fmt.Sprintf("The API server advertises %s and listens on loopback only; set --bind-address for other hosts to reach it", s.Advertised))
	}
	for _, setting := range []struct {
		field, component string
		used             bool
	}{{"certificates", apiserver.Name, s.HasKeys()}, {"snapshots", etcd.Name, s.OwnsEtcd()}, {"etcd.peerPort", etcd.Name, s.OwnsEtcd()}} {
		if origin := cfg.Origin(setting.field); origin != config.OriginDefault && !setting.used {
			notices = append(notices, fmt.Sprintf("%s: %s is not used, because %s does not run in this process", origin, setting.field, setting.component))
		}
	}
	if s.Runs(addons.Name) && len(cfg.Addons.Builtin) > 0 && s.RunsAPIServer() && s.Advertised.IsLoopback() {
		notices = append(notices, "The API server advertises loopback, where the built-in add-ons' pods cannot reach it; set --bind-address")
	}
	if s.Runs(addons.Name) && AddonsOptions(s).SkipsMetricsServer() {
		notices = append(notices, "The add-on metrics-server is not applied, because simulated nodes have no kubelets to measure")
	}
	for _, section := range []string{"controllers", "scheduler"} {
		if origin := cfg.Origin(section); origin != config.OriginDefault && s.extensions.replaces(section) {
			notices = append(notices, fmt.Sprintf("%s: these settings do not apply to %s, because this program configures that component itself", origin, section))
		}
	}
	return notices
}
