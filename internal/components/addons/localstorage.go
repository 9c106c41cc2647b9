package addons

import (
	"context"
	"fmt"
	"slices"
	"strconv"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	storageutil "k8s.io/kubernetes/pkg/apis/storage/util"

	"github.com/master/master/internal/kube/objects"
)

// isLocalClass reports whether m is the StorageClass of the built-in local-storage.
func isLocalClass(m manifest) bool {
	return m.origin == builtinOrigin+"local-storage" && m.object.GetKind() == "StorageClass"
}

// applyLocalClass makes class the default only if no other class is. Kubernetes uses the
// newest of several defaults, so ours would silently move new claims onto the nodes' disks.
func applyLocalClass(ctx context.Context, client *objects.Client, class *unstructured.Unstructured) (*unstructured.Unstructured, error) {
	existing, err := client.List(ctx, objects.RefTo(class))
	if err != nil {
		return nil, fmt.Errorf("looking for a default class: %w", err)
	}
	taken := slices.ContainsFunc(existing.Items, func(other unstructured.Unstructured) bool {
		return other.GetName() != class.GetName() && storageutil.IsDefaultAnnotation(metav1.ObjectMeta{Annotations: other.GetAnnotations()})
	})
	class = class.DeepCopy()
	if err := unstructured.SetNestedField(class.Object, strconv.FormatBool(!taken), "metadata", "annotations", storageutil.IsDefaultStorageClassAnnotation); err != nil {
		return nil, err
	}
	return client.Apply(ctx, class, fieldManager)
}
