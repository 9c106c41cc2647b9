package addons

import (
	"embed"
	"fmt"
	"net/netip"
	"strings"
	"text/template"

	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/yaml"

	"github.com/master/master/internal/nodes"
	"github.com/master/master/internal/upstream/version"
)

//go:embed builtin/*.yaml
var builtinFiles embed.FS

// builtinOrigin, followed by an add-on's name, is the origin of its manifests.
const builtinOrigin = "built-in "

// Cluster holds the values for the built-in manifests' templates. They have been
// validated as names and numbers, so they need no quoting.
type Cluster struct {
	// Version is the version of Kubernetes, which is also kube-proxy's.
	Version string
	// Endpoint is the API server's URL. kube-proxy cannot reach it through a Service.
	Endpoint     string
	Domain       string
	ServiceCIDRs []netip.Prefix
	PodCIDRs     []netip.Prefix
	Tunnel       TunnelEndpoint
	// KubeletCA holds PEM certificates. It is set only for metrics-server.
	KubeletCA string
}

func (o Options) cluster() Cluster {
	return Cluster{Version: version.Kubernetes(), Endpoint: o.Endpoint, Tunnel: o.Tunnel, Domain: o.ClusterDomain, ServiceCIDRs: parseRanges(o.ServiceCIDRs), PodCIDRs: parseRanges(o.PodCIDRs)}
}

func parseRanges(validated []string) []netip.Prefix {
	ranges := make([]netip.Prefix, len(validated))
	for i, text := range validated {
		ranges[i] = netip.MustParsePrefix(text).Masked()
	}
	return ranges
}

// DNSAddress is the IP of the DNS Service.
func (c Cluster) DNSAddress() (netip.Addr, error) { return nodes.DNSAddress(c.ServiceCIDRs[0]) }

// Settings returns a digest of the values that pods read only at startup, so that
// changing one rolls the pods.
func (c Cluster) Settings() string { return digest(fmt.Sprint(c.Endpoint, c.PodCIDRs))[:16] }

// builtinManifests renders the built-in add-ons that the options name.
func (o Options) builtinManifests() (manifests []manifest, err error) {
	names, cluster := o.Builtin, o.cluster()
	if o.SkipsMetricsServer() {
		names = sets.List(sets.New(names...).Delete(metricsServer))
	}
	if cluster.KubeletCA, err = o.readKubeletCA(); err != nil {
		return nil, err
	}
	return renderBuiltin(names, cluster)
}

func renderBuiltin(names []string, cluster Cluster) ([]manifest, error) {
	var manifests []manifest
	for _, name := range sets.List(sets.New(names...)) {
		rendered, err := render(name, cluster)
		if err != nil {
			return nil, fmt.Errorf("the built-in add-on %s: %w", name, err)
		}
		manifests = append(manifests, rendered...)
	}
	return manifests, nil
}

func render(name string, cluster Cluster) ([]manifest, error) {
	file, err := template.ParseFS(builtinFiles, "builtin/"+name+".yaml")
	if err != nil {
		return nil, err
	}
	var text strings.Builder
	if err := file.Execute(&text, cluster); err != nil {
		return nil, err
	}
	var manifests []manifest
	for document := range strings.SplitSeq(text.String(), "\n---\n") {
		converted, err := yaml.YAMLToJSONStrict([]byte(document + "\n"))
		if err != nil {
			return nil, err
		}
		decoded, err := decode(converted)
		if err != nil {
			return nil, err
		}
		manifests = append(manifests, manifest{builtinOrigin + name, decoded[0]})
	}
	return manifests, nil
}
