// Package simnodes is the component that plays the kubelet for nodes that do not
// exist. Their pods turn Running and Ready, those of Jobs then succeed, and no container
// ever runs.
package simnodes

import (
	"context"
	"fmt"
	"strconv"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	corelisters "k8s.io/client-go/listers/core/v1"
	"k8s.io/client-go/tools/cache"

	"github.com/master/master/internal/files/configfile"
	"github.com/master/master/internal/kube/rbac"
	"github.com/master/master/internal/kube/reconcile"
	"github.com/master/master/pkg/component"
	"github.com/master/master/pkg/config"
)

// Name is the component's name.
const Name = "simulated-nodes"

// Label is "true" on every simulated node. No other node is ever touched.
const Label = "master/simulated"

const workers = 8

// New returns the component.
func New(settings config.SimulatedNodes, origins configfile.Origins) component.Component {
	return component.Component{
		Name: Name,
		Rules: []rbacv1.PolicyRule{
			rbac.Rule(corev1.GroupName, "nodes", "get", "list", "watch", "create", "patch", "delete"),
			rbac.Rule(corev1.GroupName, "nodes/status", "update"),
			rbac.Rule(corev1.GroupName, "pods", "list", "watch", "patch", "delete"),
			rbac.Rule(corev1.GroupName, "pods/status", "update"),
		},
		NamespaceRules: map[string][]rbacv1.PolicyRule{
			corev1.NamespaceNodeLease: {rbac.Rule(coordinationv1.GroupName, "leases", "get", "create", "update")},
		},
		Configure: func() (component.Plan, error) {
			return component.Plan{
				Settings: append(origins.ClientArgs("simulatedNodes", settings.Client),
					origins.Arg("count", strconv.Itoa(settings.Count), "simulatedNodes.count"),
					origins.Arg("gpus", strconv.Itoa(settings.GPUs), "simulatedNodes.gpus"),
					origins.Arg("allow-real-nodes", strconv.FormatBool(settings.AllowRealNodes), "simulatedNodes.allowRealNodes")),
				Run: func(ctx context.Context, attempt component.Attempt) error { return run(ctx, attempt, settings) },
			}, nil
		},
	}
}

type simulator struct {
	config.SimulatedNodes
	client kubernetes.Interface
	nodes  corelisters.NodeLister
	pods   corelisters.PodLister
	podIPs podIPs
	// podQueue belongs to the current term.
	podQueue reconcile.Queue
}

func run(ctx context.Context, attempt component.Attempt, settings config.SimulatedNodes) error {
	client, err := kubernetes.NewForConfig(attempt.ClientConfig())
	if err != nil {
		return err
	}
	ctx, cancel := context.WithCancel(ctx)
	factory := informers.NewSharedInformerFactory(client, 0)
	defer factory.Shutdown()
	defer cancel()
	core := factory.Core().V1()
	s := &simulator{SimulatedNodes: settings, client: client, nodes: core.Nodes().Lister(), pods: core.Pods().Lister()}
	factory.Start(ctx.Done())
	factory.WaitForCacheSyncWithContext(ctx)
	if err := s.refuseRealNodes(); err != nil {
		return err
	}
	return attempt.Lead(ctx, func(ctx context.Context, ready func()) error {
		return s.work(ctx, ready, core.Nodes().Informer(), core.Pods().Informer())
	})
}

func (s *simulator) work(ctx context.Context, ready func(), nodeInformer, podInformer cache.SharedInformer) error {
	nodes, pods := reconcile.NewQueue("simulated_nodes"), reconcile.NewQueue("simulated_pods")
	defer nodes.ShutDown()
	defer pods.ShutDown()
	s.podQueue = pods
	if err := nodes.Watch(nodeInformer); err != nil {
		return err
	}
	if err := pods.Watch(podInformer); err != nil {
		return err
	}
	if err := s.resumeAfterOutages(nodeInformer, pods); err != nil {
		return err
	}
	existing, _ := s.pods.List(labels.Everything())
	s.podIPs.adopt(existing)

	tasks := []func(context.Context) error{
		func(ctx context.Context) error { return nodes.Run(ctx, workers, s.syncNode) },
		func(ctx context.Context) error { return pods.Run(ctx, workers, s.syncPod) },
		func(ctx context.Context) error { return s.monitorNodes(ctx, ready) },
	}
	for i := range s.Count {
		nodes.Add(cache.ObjectName{Name: nodeName(i)})
		tasks = append(tasks, func(ctx context.Context) error { return s.heartbeat(ctx, nodeName(i)) })
	}
	return component.Parallel(ctx, tasks...)
}

// monitorNodes calls ready once every simulated node exists. It fails if a real
// node joins, unless real nodes are allowed.
func (s *simulator) monitorNodes(ctx context.Context, ready func()) error {
	err := wait.PollUntilContextCancel(ctx, 20*time.Millisecond, true, func(context.Context) (bool, error) {
		simulated, _ := s.nodes.List(labels.SelectorFromSet(labels.Set{Label: "true"}))
		return len(simulated) == s.Count, s.refuseRealNodes()
	})
	if err != nil {
		return err
	}
	ready()
	return wait.PollUntilContextCancel(ctx, time.Second, false, func(context.Context) (bool, error) {
		return false, s.refuseRealNodes()
	})
}

func (s *simulator) refuseRealNodes() error {
	nodes, _ := s.nodes.List(labels.Everything())
	var first *metav1.ObjectMeta
	for _, node := range nodes {
		if isSimulated(node) {
			continue
		}
		if s.wants(node.Name) {
			return fmt.Errorf("a real node is named %s, which a simulated one needs; rename it or simulate fewer nodes", node.Name)
		}
		if first == nil || node.Name < first.Name {
			first = &node.ObjectMeta
		}
	}
	// With a count of zero there is only cleaning up to do.
	if first != nil && !s.AllowRealNodes && s.Count > 0 {
		return fmt.Errorf("the cluster has a real node, %s, and pods sent to simulated nodes would never run; "+
			"set simulatedNodes.allowRealNodes or pass --allow-real-nodes to mix them", first.Name)
	}
	return nil
}
