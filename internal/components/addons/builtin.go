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

// Cluster is what fills in the built-in manifests. All of it has been validated
// as names and numbers, so none of it needs quoting.
type Cluster struct {
	// Version is that of Kubernetes, and so of kube-proxy.
	Version string
	// Endpoint is the URL that reaches the API server without a Service, as kube-proxy must.
	Endpoint     string
	ServiceCIDRs []netip.Prefix
	PodCIDRs     []netip.Prefix
}

func (o Options) cluster() Cluster {
	return Cluster{Version: version.Kubernetes(), Endpoint: o.Endpoint, ServiceCIDRs: parseRanges(o.ServiceCIDRs), PodCIDRs: parseRanges(o.PodCIDRs)}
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

// Settings changes with what the pods read only when they start.
func (c Cluster) Settings() string { return digest(fmt.Sprint(c.Endpoint, c.PodCIDRs))[:16] }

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
		manifests = append(manifests, manifest{"built-in " + name, decoded[0]})
	}
	return manifests, nil
}
