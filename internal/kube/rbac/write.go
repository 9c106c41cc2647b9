package rbac

import (
	"context"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"
)

// Write creates the objects that are missing and, if update is set, updates those that
// differ. It reads first, because even an apply that changes nothing goes through
// admission. It carries on after a refusal, and returns the first error.
func Write(ctx context.Context, admin *rest.Config, objects []Object, update bool) error {
	client, err := dynamic.NewForConfig(admin)
	if err != nil {
		return err
	}
	var first error
	for _, object := range objects {
		if err := writeObject(ctx, client, object, update); err != nil && first == nil {
			first = fmt.Errorf("writing the %s %s: %w", object.GetObjectKind().GroupVersionKind().Kind, object.GetName(), err)
		}
	}
	return first
}

func writeObject(ctx context.Context, client dynamic.Interface, object Object, update bool) error {
	content, err := runtime.DefaultUnstructuredConverter.ToUnstructured(object)
	if err != nil {
		return err
	}
	wanted := &unstructured.Unstructured{Object: content}
	// The guess is right for the few kinds that a grant has.
	resource, _ := meta.UnsafeGuessKindToResource(wanted.GroupVersionKind())
	objects := client.Resource(resource).Namespace(wanted.GetNamespace())
	found, err := objects.Get(ctx, wanted.GetName(), metav1.GetOptions{})
	if apierrors.IsNotFound(err) || err == nil && update && differs(wanted, found) {
		_, err = objects.Apply(ctx, wanted.GetName(), wanted, metav1.ApplyOptions{FieldManager: "master", Force: true})
	}
	return err
}

// differs compares the fields that a grant sets. A namespace only has to exist.
func differs(wanted, found *unstructured.Unstructured) bool {
	return wanted.GetKind() != "Namespace" && slices.ContainsFunc([]string{"rules", "subjects", "roleRef", "spec"}, func(field string) bool {
		return !equality.Semantic.DeepEqual(wanted.Object[field], found.Object[field])
	})
}
