package scrape

import (
	"bytes"
	"cmp"
	"fmt"
	"maps"
	"net/netip"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/kubernetes/pkg/apis/core/validation"
	"sigs.k8s.io/yaml"
)

const (
	// kube-prometheus selects Services by nameLabel, and scrapes their port stockPortName.
	nameLabel     = "app.kubernetes.io/name"
	stockPortName = "https-metrics"

	// statusService has a port for each view that kube-prometheus does not scrape itself.
	statusService  = "master-status"
	serviceAccount = "/var/run/secrets/kubernetes.io/serviceaccount/"
)

// serviceMonitor has the fields of the Prometheus operator's ServiceMonitor that master sets.
type serviceMonitor struct {
	metav1.TypeMeta
	Metadata metav1.ObjectMeta `json:"metadata"`
	Spec     struct {
		Selector  metav1.LabelSelector `json:"selector"`
		Endpoints []monitorEndpoint    `json:"endpoints"`
	} `json:"spec"`
}

type monitorEndpoint struct {
	Port            string       `json:"port"`
	Path            string       `json:"path"`
	Scheme          string       `json:"scheme"`
	BearerTokenFile string       `json:"bearerTokenFile"`
	TLS             monitorTLS   `json:"tlsConfig"`
	Relabelings     []relabeling `json:"relabelings"`
}

type monitorTLS struct {
	CAFile     string `json:"caFile"`
	ServerName string `json:"serverName"`
}

type relabeling struct {
	TargetLabel string `json:"targetLabel"`
	Replacement string `json:"replacement"`
}

// Kubernetes mirrors Endpoints as EndpointSlices, so these serve both kinds of discovery.
//
//nolint:staticcheck // Endpoints are deprecated, but the operator still reads them by default
type (
	legacyEndpoints = corev1.Endpoints
	endpointSubset  = corev1.EndpointSubset
)

// KubePrometheus returns the objects through which kube-prometheus finds the targets.
// Their names never vary, so applying a later result also removes targets that are gone.
func KubePrometheus(targets []Target, serverName string) ([]byte, error) {
	subsets, views := map[string][]endpointSubset{}, map[string]bool{}
	for _, target := range targets {
		address, err := endpointAddress(target.Address)
		if err != nil {
			return nil, err
		}
		add := func(service, portName string, port int) {
			subsets[service] = append(subsets[service], endpointSubset{
				Addresses: []corev1.EndpointAddress{{IP: address.Addr().String()}},
				Ports:     []corev1.EndpointPort{{Name: portName, Port: int32(port)}},
			})
		}
		for _, view := range target.views() {
			job, _ := jobOf(view)
			switch {
			case target.Stock:
				add(job, stockPortName, int(address.Port()))
			case target.StockPorts[view] != 0:
				add(job, stockPortName, target.StockPorts[view])
			case slices.Contains(target.Components, apiserverView) && (view == apiserverView || view == processView):
				// kube-prometheus scrapes the API server's own port, which has both of these views.
			default:
				views[view] = true
				add(statusService, view, int(address.Port()))
			}
		}
	}

	var out bytes.Buffer
	for _, name := range []string{jobNames["scheduler"], jobNames["controllers"], statusService} {
		meta := objectMeta(name)
		endpoints := legacyEndpoints{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Endpoints"}, ObjectMeta: meta, Subsets: subsets[name]}
		service := corev1.Service{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Service"}, ObjectMeta: meta, Spec: corev1.ServiceSpec{ClusterIP: corev1.ClusterIPNone}}
		if name != statusService && len(endpoints.Subsets) > 0 {
			service.Spec.Ports = []corev1.ServicePort{{Name: stockPortName, Port: endpoints.Subsets[0].Ports[0].Port}}
		}
		if err := cmp.Or(writeDocument(&out, service), writeDocument(&out, endpoints)); err != nil {
			return nil, err
		}
	}
	err := writeDocument(&out, monitorOf(slices.Sorted(maps.Keys(views)), serverName))
	return out.Bytes(), err
}

func endpointAddress(text string) (netip.AddrPort, error) {
	address, err := netip.ParseAddrPort(text)
	if err != nil {
		return address, fmt.Errorf("a Service needs the IP address of %s; give the target as IP:PORT", text)
	}
	if errs := validation.ValidateEndpointIP(address.Addr().String(), nil); len(errs) > 0 {
		return address, fmt.Errorf("pods cannot reach %s, because a Service's address %s; start that process with a --bind-address that they can reach", text, errs[0].Detail)
	}
	return address, nil
}

func objectMeta(name string) metav1.ObjectMeta {
	meta := metav1.ObjectMeta{Namespace: metav1.NamespaceSystem, Name: name, Labels: map[string]string{nameLabel: name}}
	if name != statusService {
		meta.Name = "master-" + name
	}
	return meta
}

func monitorOf(views []string, serverName string) serviceMonitor {
	monitor := serviceMonitor{TypeMeta: metav1.TypeMeta{APIVersion: "monitoring.coreos.com/v1", Kind: "ServiceMonitor"}, Metadata: objectMeta(statusService)}
	monitor.Spec.Selector.MatchLabels = monitor.Metadata.Labels
	monitor.Spec.Endpoints = []monitorEndpoint{} // The field is required, even when it is empty.
	for _, view := range views {
		job, group := jobOf(view)
		labels := []relabeling{{"job", job}}
		if group != "" {
			labels = append(labels, relabeling{groupLabel, group})
		}
		monitor.Spec.Endpoints = append(monitor.Spec.Endpoints, monitorEndpoint{
			Port: view, Path: stockViews + view, Scheme: "https", Relabelings: labels,
			BearerTokenFile: serviceAccount + corev1.ServiceAccountTokenKey,
			TLS:             monitorTLS{CAFile: serviceAccount + corev1.ServiceAccountRootCAKey, ServerName: serverName},
		})
	}
	return monitor
}

func writeDocument[Object corev1.Service | legacyEndpoints | serviceMonitor](out *bytes.Buffer, object Object) error {
	text, err := yaml.Marshal(object)
	out.WriteString("---\n")
	out.Write(text)
	return err
}
