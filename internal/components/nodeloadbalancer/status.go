package nodeloadbalancer

import (
	"cmp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
)

// class is the loadBalancerClass that asks for this component by name.
const class = "master/" + Name

// The component's only memory is two conditions on each Service. They are in the status,
// because a Service's author cannot write there.
const (
	// servedCondition lists the addresses that the component wrote, or says why there are none.
	servedCondition = "master/LoadBalanced"
	// heldCondition lists the ports that the Service holds, even while it has no address.
	heldCondition = "master/PortsHeld"

	separator = ", "
)

// isOurs reports whether this component serves the Service. One without a class is left to
// any other controller that has given it an address, so that the two do not take turns.
func isOurs(service *corev1.Service) bool {
	if service.Spec.Type != corev1.ServiceTypeLoadBalancer {
		return false
	}
	if named := service.Spec.LoadBalancerClass; named != nil {
		return *named == class
	}
	addresses := ingressAddresses(service)
	return len(addresses) == 0 || slices.Equal(addresses, listIn(service, servedCondition))
}

func ingressAddresses(service *corev1.Service) (addresses []string) {
	for _, ingress := range service.Status.LoadBalancer.Ingress {
		addresses = append(addresses, cmp.Or(ingress.IP, ingress.Hostname))
	}
	return addresses
}

// stillHeld returns the ports that the Service holds and has not dropped from its spec.
func stillHeld(service *corev1.Service) []port {
	held := listIn(service, heldCondition)
	return slices.DeleteFunc(portsOf(service), func(p port) bool { return !slices.Contains(held, string(p)) })
}

// listIn returns the items in a condition's message, if the condition is true.
func listIn(service *corev1.Service, condition string) []string {
	if found := meta.FindStatusCondition(service.Status.Conditions, condition); found != nil && found.Status == metav1.ConditionTrue {
		return strings.Split(found.Message, separator)
	}
	return nil
}

// status returns the Service's status with the assignment in it.
func (a assignment) status() corev1.ServiceStatus {
	status := *a.service.Status.DeepCopy()
	status.LoadBalancer.Ingress = nil
	for _, address := range a.addresses {
		// kube-proxy redirects only the addresses that have this mode.
		status.LoadBalancer.Ingress = append(status.LoadBalancer.Ingress, corev1.LoadBalancerIngress{IP: address, IPMode: ptr.To(corev1.LoadBalancerIPModeVIP)})
	}
	served := metav1.Condition{Type: servedCondition, Status: metav1.ConditionFalse, Reason: a.reason, Message: a.problem}
	if len(a.addresses) > 0 {
		served.Status, served.Reason, served.Message = metav1.ConditionTrue, reasonAssigned, strings.Join(a.addresses, separator)
	}
	meta.SetStatusCondition(&status.Conditions, served)

	if len(a.held) == 0 {
		meta.RemoveStatusCondition(&status.Conditions, heldCondition)
		return status
	}
	held := make([]string, len(a.held))
	for i, p := range a.held {
		held[i] = string(p)
	}
	meta.SetStatusCondition(&status.Conditions, metav1.Condition{
		Type: heldCondition, Status: metav1.ConditionTrue, Reason: "PortsHeld", Message: strings.Join(held, separator),
	})
	return status
}

// withoutConditions returns the status of a Service that is not ours, or no longer. Its addresses
// stay: they are another controller's, and the API server clears them when the type changes.
func withoutConditions(service *corev1.Service) corev1.ServiceStatus {
	status := *service.Status.DeepCopy()
	meta.RemoveStatusCondition(&status.Conditions, servedCondition)
	meta.RemoveStatusCondition(&status.Conditions, heldCondition)
	return status
}
