package plane

import (
	"crypto/sha256"
	"fmt"
	"os"
	"slices"
	"strings"

	utilversion "k8s.io/apimachinery/pkg/util/version"

	"github.com/master/master/internal/upstream/flags"
	"github.com/master/master/internal/upstream/version"
	"github.com/master/master/pkg/config"
)

// The flags that decide how data is stored, or what a request may do, and so
// must not depend on which master answers it.
var (
	clusterWideAPIFlags = []string{
		"api-audiences", "authentication-config", "authorization-config", "authorization-mode", "disable-admission-plugins",
		"enable-admission-plugins", "encryption-provider-config", "etcd-prefix", "runtime-config", "service-account-issuer",
		"service-account-signing-key-file", "service-node-port-range", "storage-media-type",
	}
	clusterWideEtcdFlags   = []string{"election-timeout", "heartbeat-interval", "quota-backend-bytes"}
	clusterWideGlobalFlags = []string{"emulated-version", "feature-gates", "min-compatibility-version"}
)

// ClusterWide returns the settings on which masters must agree, by the name that
// a user knows them by. A setting of a component that does not run is absent.
func (p *Plane) ClusterWide() map[string]string {
	cfg := p.Config
	settings := map[string]string{
		"serviceCIDRs": strings.Join(cfg.ServiceCIDRs, ","),
		"podCIDRs":     strings.Join(cfg.PodCIDRs, ","),
		"endpoint":     "",
	}
	if cfg.Endpoint != "" {
		settings["endpoint"] = strings.ToLower(strings.TrimPrefix(p.EndpointURL, "https://"))
	}
	if own, err := utilversion.ParseGeneric(version.Kubernetes()); err == nil {
		settings["the Kubernetes version"] = fmt.Sprintf("v%d.%d", own.Major(), own.Minor())
	}
	for _, group := range []struct {
		prefix string
		names  []string
		args   config.Args
	}{{"apiserver.args.", clusterWideAPIFlags, cfg.APIServer.Args}, {"etcd.args.", clusterWideEtcdFlags, cfg.Etcd.Args}, {"", clusterWideGlobalFlags, p.Globals}} {
		for _, name := range group.names {
			settings[group.prefix+name] = comparableValue(group.args.Only(name))
		}
	}
	for _, part := range p.Parts {
		if part.Locked == nil {
			continue
		}
		if _, resolved, err := part.Locked.Plan(); err == nil {
			lease := "none"
			if election := resolved.Election; election.LeaderElect {
				lease = election.ResourceNamespace + "/" + election.ResourceName
			}
			settings["the Lease of "+part.Name] = lease
		}
	}
	return settings
}

// comparableValue stands for a file by its content, since its path is each host's own.
func comparableValue(args config.Args) string {
	var values []string
	for i, arg := range args {
		if len(flags.Files(args[i:i+1])) > 0 {
			content, _ := os.ReadFile(arg.Value) // a missing file differs from any other
			digest := sha256.Sum256(content)
			arg.Value = fmt.Sprintf("a file with SHA-256 %x...", digest[:8])
		}
		values = append(values, arg.Value)
	}
	slices.Sort(values)
	return strings.Join(values, ",")
}
