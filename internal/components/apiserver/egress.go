package apiserver

import (
	"context"
	"regexp"
	"slices"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	utilnet "k8s.io/apimachinery/pkg/util/net"
	"k8s.io/apiserver/pkg/admission"
	"k8s.io/apiserver/pkg/authentication/user"
	"k8s.io/apiserver/pkg/server"
	"k8s.io/apiserver/pkg/server/egressselector"
	"k8s.io/klog/v2"

	"github.com/master/master/internal/components"
	"github.com/master/master/internal/kube/egress"
	"github.com/master/master/pkg/config"
)

const (
	// agentWebhookTimeout is how long each admission plugin may hold up a write that an agent
	// needs. Webhooks' own timeouts can add up to more than the request's.
	agentWebhookTimeout = 10 * time.Second
	// waivedAnnotation marks the audit event of such a write, if a webhook was passed over.
	waivedAnnotation = "tunnel.master/webhook-unreachable"
)

// serviceCall matches the failed call of a webhook that is behind a Service.
var serviceCall = regexp.MustCompile(`^Internal error occurred: failed calling webhook "[^"]+": failed to call webhook: Post "https://[^/"]+\.svc:\d+`)

// tunnelArg is listed among the flags, although upstream has no such flag, so that
// adding or removing the tunnel restarts the server.
func (o Options) tunnelArg() config.Args {
	if !o.Tunnel {
		return nil
	}
	return config.Args{o.Origins.Arg("cluster-egress", "tunnel", "with")}
}

// tunnelRoute is the route to nodes, pods and Services. It is nil if the process has no
// tunnel, and then its methods change nothing.
type tunnelRoute struct{ *egress.Route }

func (o Options) tunnelRoute(host components.Host) *tunnelRoute {
	if !o.Tunnel {
		return nil
	}
	return &tunnelRoute{host.Egress}
}

// install does what an egress configuration file with only a "cluster" entry would, so etcd
// and the webhooks that have a URL are dialled directly. A file cannot express the fallback.
func (r *tunnelRoute) install(cfg *server.Config) {
	if r != nil {
		cfg.EgressSelector = egressselector.NewEgressSelectorWithMap(map[egressselector.EgressType]utilnet.DialFunc{egressselector.Cluster: r.Dial})
	}
}

// admissionCall asks one admission plugin about a write.
type admissionCall = func(context.Context, admission.Attributes) error

// spareAgent breaks a deadlock: a webhook that only an agent can reach would refuse the
// agent's own pods. While no agent is connected, the writes that start one pass if a
// webhook behind a Service cannot be called. A denial still stands.
func (r *tunnelRoute) spareAgent(users *componentUsers, plugin admissionCall) admissionCall {
	if r == nil {
		return plugin
	}
	return func(ctx context.Context, write admission.Attributes) error {
		if !startsAgent(users, write) || r.Problem() == nil {
			return plugin(ctx, write)
		}
		bounded, cancel := context.WithTimeout(ctx, agentWebhookTimeout)
		defer cancel()
		err := plugin(bounded, write)
		// Upstream names no webhook if the time runs out during one whose failure it ignores.
		if err == nil || ctx.Err() != nil || !serviceCall.MatchString(err.Error()) && (bounded.Err() == nil || !apierrors.IsTimeout(err)) {
			return err
		}
		klog.Warningf("Admitting a write of %s that the tunnel's agent needs, although a webhook is out of reach: %v", write.GetResource().Resource, err)
		_ = write.AddAnnotation(waivedAnnotation, "true") // It fails only for a malformed key.
		return nil
	}
}

// startsAgent reports whether a component or a kubelet makes a write on the way to a running agent.
func startsAgent(users *componentUsers, write admission.Attributes) bool {
	writer := write.GetUserInfo()
	if write.GetNamespace() != metav1.NamespaceSystem || writer == nil || !users.has(writer.GetName()) && !slices.Contains(writer.GetGroups(), user.NodesGroup) {
		return false
	}
	switch write.GetResource().GroupResource() {
	case appsv1.Resource("daemonsets"):
		return write.GetName() == egress.AgentName
	case corev1.Resource("serviceaccounts"):
		// The DaemonSet controller starts only once all the controllers have their tokens.
		return write.GetName() == egress.AgentName || write.GetSubresource() == "token" && writer.GetName() == user.KubeControllerManager
	case corev1.Resource("pods"), appsv1.Resource("controllerrevisions"):
		if object, ok := write.GetObject().(metav1.Object); ok && write.GetOperation() == admission.Create && write.GetSubresource() == "" {
			owner := metav1.GetControllerOf(object)
			return owner != nil && owner.Kind == "DaemonSet" && owner.Name == egress.AgentName
		}
		return strings.HasPrefix(write.GetName(), egress.AgentName+"-")
	default:
		return false
	}
}
