// Package nodeloadbalancer is the component that gives LoadBalancer Services the
// addresses of the Ready nodes.
//
// It carries no traffic. For each address in a Service's status, kube-proxy on every node
// redirects the Service's ports to its pods. A port on the nodes' addresses can therefore
// serve only one Service, and that Service displaces any program of the host.
package nodeloadbalancer

import (
	"context"
	"maps"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	rbacv1 "k8s.io/api/rbac/v1"

	"github.com/master/master/internal/components/builtin"
	"github.com/master/master/internal/files/configfile"
	"github.com/master/master/internal/kube/rbac"
	"github.com/master/master/pkg/component"
	"github.com/master/master/pkg/config"
)

// Name is the component's name.
const Name = "node-loadbalancer"

// Options configure the component.
type Options struct {
	config.NodeLoadBalancer
	Origins configfile.Origins
	// MasterPorts returns the TCP ports of the control plane, each with what uses it.
	MasterPorts func() map[int]string
}

// New returns the component.
func New(o Options) component.Component {
	return component.Component{
		Name: Name,
		Rules: []rbacv1.PolicyRule{
			rbac.Rule(corev1.GroupName, "nodes", "list", "watch"),
			rbac.Rule(corev1.GroupName, "services", "list", "watch"),
			rbac.Rule(corev1.GroupName, "services/status", "update"),
			rbac.Rule(corev1.GroupName, "events", "create", "patch"),
			rbac.Rule(discoveryv1.GroupName, "endpointslices", "list", "watch"),
		},
		Configure: func() (component.Plan, error) {
			masterPorts := o.MasterPorts()
			tcp := slices.Concat(o.ReservedTCPPorts, slices.Collect(maps.Keys(masterPorts)))
			slices.Sort(tcp)
			tcp = slices.Compact(tcp)
			return component.Plan{
				Settings: append(o.Origins.ClientArgs("nodeLoadBalancer", o.Client),
					o.Origins.Arg("reserved-tcp-ports", joinNumbers(tcp), tcpSetting),
					o.Origins.Arg("reserved-udp-ports", joinNumbers(o.ReservedUDPPorts), udpSetting)),
				Run: func(ctx context.Context, attempt component.Attempt) error {
					return run(ctx, attempt, reservedPorts(o.NodeLoadBalancer, masterPorts))
				},
				// A unit's own configuration does not tell which ports the master has.
				Builtin: builtin.Plan{ConfigureUnit: func(unit *config.Config, _ builtin.Master) {
					unit.NodeLoadBalancer.ReservedTCPPorts = tcp
				}},
			}, nil
		},
	}
}

func joinNumbers(numbers []int) string {
	texts := make([]string, len(numbers))
	for i, number := range numbers {
		texts[i] = strconv.Itoa(number)
	}
	return strings.Join(texts, ",")
}
