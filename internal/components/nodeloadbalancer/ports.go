package nodeloadbalancer

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/tools/cache"
	"k8s.io/kubernetes/pkg/cluster/ports"

	"github.com/master/master/pkg/config"
)

const (
	tcpSetting = "nodeLoadBalancer.reservedTCPPorts"
	udpSetting = "nodeLoadBalancer.reservedUDPPorts"
)

// port is a number and a protocol, such as "80/TCP".
type port string

func newPort[N int | int32](number N, protocol corev1.Protocol) port {
	return port(fmt.Sprintf("%d/%s", number, cmp.Or(protocol, corev1.ProtocolTCP)))
}

func tcpPort[N int | int32](number N) port { return newPort(number, corev1.ProtocolTCP) }

func portsOf(service *corev1.Service) []port {
	listed := make([]port, len(service.Spec.Ports))
	for i, p := range service.Spec.Ports {
		listed[i] = newPort(p.Port, p.Protocol)
	}
	return listed
}

// reservedPorts returns the ports that the hosts need, each with what needs it.
func reservedPorts(settings config.NodeLoadBalancer, masterPorts map[int]string) map[port]string {
	reserved := map[port]string{}
	for _, number := range settings.ReservedTCPPorts {
		reserved[tcpPort(number)] = "a program listed in " + tcpSetting
	}
	for _, number := range settings.ReservedUDPPorts {
		reserved[newPort(number, corev1.ProtocolUDP)] = "a program listed in " + udpSetting
	}
	maps.Copy(reserved, map[port]string{
		"22/TCP":                                 "SSH",
		"68/UDP":                                 "DHCP",
		"8472/UDP":                               "flannel",
		"2379/TCP":                               "etcd",
		"2380/TCP":                               "etcd's peer port",
		tcpPort(ports.KubeletPort):               "the kubelet",
		tcpPort(ports.ProxyStatusPort):           "kube-proxy",
		tcpPort(ports.ProxyHealthzPort):          "kube-proxy",
		tcpPort(ports.KubeControllerManagerPort): "kube-controller-manager",
		tcpPort(ports.KubeletHealthzPort):        "the kubelet",
		"10259/TCP":                              "kube-scheduler",
	})
	for number, user := range masterPorts {
		reserved[tcpPort(number)] = user
	}
	return reserved
}

// hostPorts adds to the reserved ports those that the cluster itself reports, which covers
// kubelets and other masters whose settings this process does not have.
func (c cluster) hostPorts(reserved map[port]string) map[port]string {
	needed := maps.Clone(reserved)
	for _, node := range c.nodes {
		needed[tcpPort(node.Status.DaemonEndpoints.KubeletEndpoint.Port)] = "the kubelet"
	}
	for _, slice := range c.endpoints[cache.NewObjectName(metav1.NamespaceDefault, "kubernetes")] {
		for _, p := range slice.Ports {
			if p.Port != nil {
				needed[tcpPort(*p.Port)] = "the API server"
			}
		}
	}
	return needed
}

// portsUsedOtherwise returns the ports of the nodes' addresses that a Service has without this
// component: its node ports, and its ports on a node's address that someone else gave it.
func portsUsedOtherwise(service *corev1.Service, nodeAddresses sets.Set[string]) (used []port) {
	for _, p := range service.Spec.Ports {
		if p.NodePort != 0 {
			used = append(used, newPort(p.NodePort, p.Protocol))
		}
	}
	if number := service.Spec.HealthCheckNodePort; number != 0 {
		used = append(used, tcpPort(number))
	}
	if slices.ContainsFunc(service.Spec.ExternalIPs, nodeAddresses.Has) ||
		!isOurs(service) && slices.ContainsFunc(ingressAddresses(service), nodeAddresses.Has) {
		used = append(used, portsOf(service)...)
	}
	return used
}
