package simnodes

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/tools/cache"

	"github.com/master/master/internal/kube/reconcile"
)

// outageAnnotation, while "true", makes a node NotReady and leaves its pods as they are.
const outageAnnotation = "master/simulated-outage"

func isDown(node *corev1.Node) bool { return node.Annotations[outageAnnotation] == "true" }

// resumeAfterOutages requeues a node's pods when its simulated outage ends.
func (s *simulator) resumeAfterOutages(nodes cache.SharedInformer, queue reconcile.Queue) error {
	_, err := nodes.AddEventHandler(cache.ResourceEventHandlerFuncs{UpdateFunc: func(before, after any) {
		node := after.(*corev1.Node)
		if !isDown(before.(*corev1.Node)) || isDown(node) {
			return
		}
		pods, _ := s.pods.List(labels.Everything())
		for _, pod := range pods {
			if pod.Spec.NodeName == node.Name {
				queue.Add(cache.MetaObjectToName(pod))
			}
		}
	}})
	return err
}
