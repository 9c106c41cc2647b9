package hami

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	coreclient "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/util/retry"
)

// Lock tells a node's device plugin which pod it is about to serve, since the
// kubelet does not. The plugin removes it afterwards.
type Lock struct {
	Since time.Time
	Pod   cache.ObjectName
}

// ParseLock reads NodeLock. Pod is empty in the older form, which is only a time.
func ParseLock(text string) (Lock, error) {
	since, pod, _ := strings.Cut(text, ",")
	var lock Lock
	lock.Pod.Namespace, lock.Pod.Name, _ = strings.Cut(pod, ",")
	var err error
	lock.Since, err = time.Parse(time.RFC3339, since)
	return lock, err
}

func (l Lock) String() string {
	return fmt.Sprintf("%s,%s,%s", l.Since.UTC().Format(time.RFC3339), l.Pod.Namespace, l.Pod.Name)
}

// Holds reports whether a node is locked for a pod.
func Holds(node *corev1.Node, pod cache.ObjectName) bool {
	lock, err := ParseLock(node.Annotations[NodeLock])
	return err == nil && lock.Pod == pod
}

// Unlock removes a node's lock if it is the pod's.
func Unlock(ctx context.Context, nodes coreclient.NodeInterface, name string, pod cache.ObjectName) error {
	return retry.RetryOnConflict(retry.DefaultRetry, func() error {
		node, err := nodes.Get(ctx, name, metav1.GetOptions{})
		if err != nil || !Holds(node, pod) {
			return err
		}
		_, err = nodes.Patch(ctx, name, types.MergePatchType, AnnotationPatch(node.ResourceVersion, map[string]*string{NodeLock: nil}), metav1.PatchOptions{})
		return err
	})
}

// AnnotationPatch is a merge patch that sets annotations, and removes those that
// are nil. A resourceVersion, if given, is its precondition.
func AnnotationPatch(resourceVersion string, annotations map[string]*string) []byte {
	type metadata struct {
		ResourceVersion string             `json:"resourceVersion,omitempty"`
		Annotations     map[string]*string `json:"annotations"`
	}
	patch, _ := json.Marshal(map[string]metadata{"metadata": {resourceVersion, annotations}}) // strings always encode
	return patch
}
