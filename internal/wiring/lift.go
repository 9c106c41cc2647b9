package wiring

import (
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/master/master/internal/telemetry/redact/userinfo"
	"github.com/master/master/pkg/config"
)

// Some of upstream's flags affect more than their own component. Each such flag is
// lifted out of the component's args and applied once, for the whole process.

// liftSettings moves into master's own settings the flags that certificates,
// kubeconfigs and other components depend on.
func liftSettings(cfg *config.Config) error {
	text := func(field *string) func(string) error {
		return func(value string) error { *field = value; return nil }
	}
	list := func(field *[]string) func(string) error {
		return func(value string) error { *field = strings.Split(value, ","); return nil }
	}
	api := &cfg.APIServer.Args
	if servers := api.Only("etcd-servers"); len(servers) > 1 {
		// etcd-servers is the only list flag here, and upstream concatenates its repeated values.
		for _, more := range servers[1:] {
			servers[0].Value += "," + more.Value
		}
		*api = api.Override(servers[:1])
	}
	return errors.Join(
		lift(cfg, api, "bind-address", "bindAddress", text(&cfg.BindAddress)),
		lift(cfg, api, "advertise-address", "advertiseAddress", text(&cfg.AdvertiseAddress)),
		lift(cfg, api, "secure-port", "securePort", number(&cfg.SecurePort)),
		lift(cfg, api, "service-cluster-ip-range", "serviceCIDRs", list(&cfg.ServiceCIDRs)),
		lift(cfg, api, "etcd-servers", "etcd.servers", list(&cfg.Etcd.Servers)),
		lift(cfg, &cfg.Controllers.Args, "cluster-cidr", "podCIDRs", list(&cfg.PodCIDRs)),
	)
}

// lift removes a flag from args and sets a field from it. The flag overrides the field,
// unless only the field was set on the command line.
func lift(cfg *config.Config, args *config.Args, flag, field string, set func(string) error) error {
	arg, found := args.Last(flag)
	*args = args.Without(flag)
	if !found || cfg.Origin(field) == config.OriginCommandLine && arg.Origin != config.OriginCommandLine {
		return nil
	}
	cfg.SetOrigin(field, arg.Origin)
	if err := set(arg.Value); err != nil {
		return fmt.Errorf("%s: --%s: %w", arg.Origin, arg.Name, userinfo.HideError(err))
	}
	return nil
}

func number(field *int) func(string) error {
	return func(value string) error {
		parsed, err := strconv.Atoi(value)
		if err != nil {
			return errors.New("want a whole number")
		}
		*field = parsed
		return nil
	}
}
