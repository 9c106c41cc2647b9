package rebalancer

import (
	"context"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/informers"
	coreinformers "k8s.io/client-go/informers/core/v1"
	appslisters "k8s.io/client-go/listers/apps/v1"
	corelisters "k8s.io/client-go/listers/core/v1"
	"k8s.io/client-go/tools/cache"
	"k8s.io/klog/v2"
	podutil "k8s.io/kubernetes/pkg/api/v1/pod"
	"k8s.io/kubernetes/pkg/controller/daemon"
)

const (
	byOwner = "rebalancer/owner"
	byNode  = "rebalancer/node"
)

// cluster is the cached state of the cluster. It has no finished pods.
type cluster struct {
	nodes  coreinformers.NodeInformer
	pods   coreinformers.PodInformer
	claims corelisters.PersistentVolumeClaimLister

	daemonSets             appslisters.DaemonSetLister
	replicaSets            appslisters.ReplicaSetLister
	statefulSets           appslisters.StatefulSetLister
	replicationControllers corelisters.ReplicationControllerLister
}

func newCluster(factory informers.SharedInformerFactory) (cluster, error) {
	core, apps := factory.Core().V1(), factory.Apps().V1()
	c := cluster{
		nodes: core.Nodes(), pods: core.Pods(), claims: core.PersistentVolumeClaims().Lister(),
		daemonSets: apps.DaemonSets().Lister(), replicaSets: apps.ReplicaSets().Lister(),
		statefulSets: apps.StatefulSets().Lister(), replicationControllers: core.ReplicationControllers().Lister(),
	}
	c.nodes.Informer() // registers the informer, so that the factory starts it
	return c, c.pods.Informer().AddIndexers(cache.Indexers{
		byOwner: func(pod any) ([]string, error) { return []string{string(ownerOf(pod.(*corev1.Pod)))}, nil },
		byNode:  func(pod any) ([]string, error) { return []string{pod.(*corev1.Pod).Spec.NodeName}, nil },
	})
}

func (c cluster) podsBy(index, value string) []*corev1.Pod {
	objects, _ := c.pods.Informer().GetIndexer().ByIndex(index, value) // both indexes exist
	pods := make([]*corev1.Pod, len(objects))
	for i, object := range objects {
		pods[i] = object.(*corev1.Pod)
	}
	return pods
}

func (c cluster) podsOf(owner types.UID) []*corev1.Pod { return c.podsBy(byOwner, string(owner)) }

// daemonsReady reports whether each DaemonSet that belongs on a node has a ready
// pod there. A pod that has not been created yet counts as not ready.
func (c cluster) daemonsReady(ctx context.Context, node *corev1.Node) bool {
	pods := c.podsBy(byNode, node.Name)
	daemonSets, _ := c.daemonSets.List(labels.Everything())
	return !slices.ContainsFunc(daemonSets, func(set *appsv1.DaemonSet) bool {
		belongs, _ := daemon.NodeShouldRunDaemonPod(klog.FromContext(ctx), node, set)
		return belongs && set.DeletionTimestamp == nil &&
			!slices.ContainsFunc(pods, func(pod *corev1.Pod) bool { return ownerOf(pod) == set.UID && isServing(pod) })
	})
}

func isServing(pod *corev1.Pod) bool { return pod.DeletionTimestamp == nil && podutil.IsPodReady(pod) }

func isAvailable(node *corev1.Node) bool {
	return !node.Spec.Unschedulable && slices.ContainsFunc(node.Status.Conditions, func(c corev1.NodeCondition) bool {
		return c.Type == corev1.NodeReady && c.Status == corev1.ConditionTrue
	})
}
