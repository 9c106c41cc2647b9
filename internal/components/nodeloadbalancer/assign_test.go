package nodeloadbalancer

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/cache"
	"k8s.io/utils/ptr"

	"github.com/master/master/pkg/config"
)

// world is a cluster in which each pass is written back, as the API server would store it.
type world struct {
	*testing.T
	cluster
}

func newWorld(t *testing.T) *world {
	w := &world{t, cluster{endpoints: map[cache.ObjectName][]*discoveryv1.EndpointSlice{}}}
	w.node("one", "192.0.2.1")
	return w
}

func (w *world) node(name string, internal ...string) *corev1.Node {
	node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name}}
	node.Status.Conditions = []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}}
	for _, address := range internal {
		node.Status.Addresses = append(node.Status.Addresses, corev1.NodeAddress{Type: corev1.NodeInternalIP, Address: address})
	}
	w.nodes = append(w.nodes, node)
	return node
}

// service adds a Service that is younger than all before it.
func (w *world) service(name string, ports ...corev1.ServicePort) *corev1.Service {
	service := &corev1.Service{
		ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: name, CreationTimestamp: metav1.NewTime(time.Unix(int64(len(w.services)), 0))},
		Spec:       corev1.ServiceSpec{Type: corev1.ServiceTypeLoadBalancer, IPFamilies: []corev1.IPFamily{corev1.IPv4Protocol}, Ports: ports},
	}
	w.services = slices.Insert(w.services, 0, service)
	return service
}

func tcp(number int32) corev1.ServicePort {
	return corev1.ServicePort{Port: number, Protocol: corev1.ProtocolTCP}
}

func udp(number int32) corev1.ServicePort {
	return corev1.ServicePort{Port: number, Protocol: corev1.ProtocolUDP}
}

// want runs two passes, each of which must give the outcomes, oldest Service first.
func (w *world) want(outcomes string) {
	w.Helper()
	reserved := reservedPorts(config.NodeLoadBalancer{ReservedUDPPorts: []int{51820}}, map[int]string{7443: "the API server"})
	for pass := range 2 {
		var got []string
		for _, a := range w.assign(reserved) {
			a.service.Status = a.status()
			got = append(got, fmt.Sprintf("%s=%s%s", a.service.Name, a.reason, strings.Join(ingressAddresses(a.service), ",")))
		}
		if strings.Join(got, " ") != outcomes {
			w.Fatalf("pass %d gave %q, want %q", pass, got, outcomes)
		}
	}
}

func TestAFreePortGoesToTheOldestService(t *testing.T) {
	w := newWorld(t)
	w.service("refused", tcp(53), tcp(22))
	old := w.service("old", tcp(53))
	w.service("udp", udp(53))
	w.service("b", tcp(53)).CreationTimestamp = w.service("a", tcp(53)).CreationTimestamp
	w.want("refused=PortReserved old=192.0.2.1 udp=192.0.2.1 a=PortTaken b=PortTaken")
	old.Spec.Type, old.Status.LoadBalancer = corev1.ServiceTypeClusterIP, corev1.LoadBalancerStatus{}
	w.want("refused=PortReserved udp=192.0.2.1 a=192.0.2.1 b=PortTaken")
}

func TestAHeldPortIsNeverTakenAway(t *testing.T) {
	w := newWorld(t)
	old, holder := w.service("old", tcp(81)), w.service("holder", tcp(80))
	w.want("old=192.0.2.1 holder=192.0.2.1")
	old.Spec.Ports[0] = tcp(80)
	w.want("old=PortTaken holder=192.0.2.1")

	w.nodes[0].Status.Conditions[0].Status = corev1.ConditionUnknown
	w.want("old=PortTaken holder=NoNodeAddress")
	w.nodes[0].Status.Conditions[0].Status = corev1.ConditionTrue
	w.want("old=PortTaken holder=192.0.2.1")

	holder.Spec.Ports = []corev1.ServicePort{tcp(80), tcp(22)}
	w.want("old=PortTaken holder=PortReserved")
	holder.Spec.Ports = []corev1.ServicePort{tcp(81)}
	w.want("old=192.0.2.1 holder=192.0.2.1")
}

func TestPortsThatTheHostsNeed(t *testing.T) {
	w := newWorld(t)
	w.nodes[0].Status.DaemonEndpoints.KubeletEndpoint.Port = 11250
	w.endpoints[cache.NewObjectName("default", "kubernetes")] = []*discoveryv1.EndpointSlice{{Ports: []discoveryv1.EndpointPort{{Port: ptr.To[int32](9443)}}}}
	service := w.service("s")
	for _, needed := range []corev1.ServicePort{tcp(22), tcp(7443), tcp(9443), tcp(10250), tcp(11250), tcp(10256), udp(8472), udp(51820)} {
		service.Spec.Ports = []corev1.ServicePort{needed}
		w.want("s=PortReserved")
	}
	service.Spec.Ports = []corev1.ServicePort{udp(22), udp(7443), tcp(8472), tcp(51820)}
	w.want("s=192.0.2.1")
}

func TestPortsThatOtherServicesHaveOnTheNodes(t *testing.T) {
	w := newWorld(t)
	service := w.service("s")
	w.service("node-port", corev1.ServicePort{Port: 80, NodePort: 30000}).Spec.Type = corev1.ServiceTypeNodePort
	external := w.service("external", tcp(81))
	external.Spec.Type, external.Spec.ExternalIPs = corev1.ServiceTypeClusterIP, []string{"192.0.2.1"}
	w.service("on-a-node", tcp(82)).Status.LoadBalancer.Ingress = []corev1.LoadBalancerIngress{{IP: "192.0.2.1"}}
	w.service("elsewhere", tcp(83)).Status.LoadBalancer.Ingress = []corev1.LoadBalancerIngress{{IP: "192.0.2.99"}}
	for _, taken := range []int32{30000, 81, 82} {
		service.Spec.Ports = []corev1.ServicePort{tcp(taken)}
		w.want("s=PortTaken")
	}
	service.Spec.Ports = []corev1.ServicePort{tcp(80), tcp(83)}
	w.want("s=192.0.2.1")
}

func TestOtherControllersKeepTheirServices(t *testing.T) {
	w := newWorld(t)
	w.service("theirs", tcp(80)).Spec.LoadBalancerClass = ptr.To("example.test/other")
	plain, named := w.service("plain", tcp(80)), w.service("named", tcp(81))
	named.Spec.LoadBalancerClass = ptr.To(class)
	w.want("plain=192.0.2.1 named=192.0.2.1")

	plain.Status.LoadBalancer.Ingress = []corev1.LoadBalancerIngress{{Hostname: "cloud.example.test"}}
	named.Status.LoadBalancer.Ingress = plain.Status.LoadBalancer.Ingress
	w.want("named=192.0.2.1")
	plain.Status.LoadBalancer.Ingress = nil
	w.want("plain=192.0.2.1 named=192.0.2.1")
}

func TestChoiceOfAddresses(t *testing.T) {
	w := newWorld(t)
	two := w.node("two", "192.0.2.2", "2001:db8::2", "fe80::2", "127.0.0.1", "nonsense")
	two.Status.Addresses = append(two.Status.Addresses,
		corev1.NodeAddress{Type: corev1.NodeExternalIP, Address: "198.51.100.2"}, corev1.NodeAddress{Type: corev1.NodeExternalIP, Address: "192.0.2.2"})
	w.node("excluded", "192.0.2.3").Labels = map[string]string{corev1.LabelNodeExcludeBalancers: ""}
	w.node("deleted", "192.0.2.4").DeletionTimestamp = ptr.To(metav1.Now())
	w.node("starting", "192.0.2.5").Status.Conditions = nil
	spec := &w.service("s", tcp(80)).Spec
	w.want("s=192.0.2.2,198.51.100.2,192.0.2.1")
	spec.IPFamilies = []corev1.IPFamily{corev1.IPv6Protocol}
	w.want("s=2001:db8::2")
	spec.IPFamilies = append(spec.IPFamilies, corev1.IPv4Protocol)
	w.want("s=192.0.2.2,198.51.100.2,192.0.2.1,2001:db8::2")

	spec.LoadBalancerIP = "192.0.2.1"
	w.want("s=192.0.2.1")
	spec.LoadBalancerIP = "192.0.2.3"
	w.want("s=NoNodeAddress")

	spec.LoadBalancerIP, spec.ExternalTrafficPolicy = "", corev1.ServiceExternalTrafficPolicyLocal
	w.want("s=NoNodeAddress")
	w.endpoints[cache.NewObjectName("default", "s")] = []*discoveryv1.EndpointSlice{{Endpoints: []discoveryv1.Endpoint{
		{NodeName: ptr.To("one")}, {NodeName: ptr.To("two"), Conditions: discoveryv1.EndpointConditions{Ready: ptr.To(false)}},
	}}}
	w.want("s=192.0.2.1")
}
