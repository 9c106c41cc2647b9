package membership

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"slices"
	"strconv"
	"strings"

	utilversion "k8s.io/apimachinery/pkg/util/version"
	"k8s.io/client-go/tools/cache"

	"github.com/master/master/internal/files/userfile"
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

// SharedSettings returns the settings on which masters must agree, by the names
// that users know them by. globals are the process-wide flags, and leases are the
// Leases of the components that run, with an empty name where election is off.
func SharedSettings(cfg *config.Config, endpointURL string, globals config.Args, leases map[string]cache.ObjectName) map[string]string {
	settings := map[string]string{
		"serviceCIDRs":  strings.Join(cfg.ServiceCIDRs, ","),
		"podCIDRs":      strings.Join(cfg.PodCIDRs, ","),
		"clusterDomain": cfg.ClusterDomain,
		"endpoint":      "",
	}
	settings["apiserver.interceptLeases"] = strconv.FormatBool(cfg.APIServer.InterceptLeases)
	if cfg.Endpoint != "" {
		settings["endpoint"] = strings.ToLower(strings.TrimPrefix(endpointURL, "https://"))
	}
	if own, err := utilversion.ParseGeneric(version.Kubernetes()); err == nil {
		settings["the Kubernetes version"] = fmt.Sprintf("v%d.%d", own.Major(), own.Minor())
	}
	for _, group := range []struct {
		prefix string
		names  []string
		args   config.Args
	}{{"apiserver.args.", clusterWideAPIFlags, cfg.APIServer.Args}, {"etcd.args.", clusterWideEtcdFlags, cfg.Etcd.Args}, {"", clusterWideGlobalFlags, globals}} {
		for _, name := range group.names {
			settings[group.prefix+name] = comparableValue(group.args.Only(name))
		}
	}
	for component, lease := range leases {
		settings["the Lease of "+component] = cmp.Or(lease.String(), "none")
	}
	return settings
}

// comparableValue returns a flag's values in a form that can be compared between hosts.
// A file is represented by a hash of its content, because its path may differ.
func comparableValue(args config.Args) string {
	var values []string
	for i, arg := range args {
		if len(flags.Files(args[i:i+1])) > 0 {
			content, _ := userfile.ReadInput(arg.Value) // a missing file differs from any other
			digest := sha256.Sum256(content)
			arg.Value = fmt.Sprintf("a file with SHA-256 %x...", digest[:8])
		}
		values = append(values, arg.Value)
	}
	slices.Sort(values)
	return strings.Join(values, ",")
}
