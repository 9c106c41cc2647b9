package rbac

import (
	"context"
	"fmt"
	"strings"

	flowcontrolv1 "k8s.io/api/flowcontrol/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/rest"
)

// Revoke deletes the objects of every grant whose name matches. It goes by their names, so
// it also finds those that were written for settings that have since changed.
func Revoke(ctx context.Context, admin *rest.Config, matches func(grant string) bool) error {
	client, err := metadata.NewForConfig(admin)
	if err != nil {
		return err
	}
	for resource, prefix := range map[schema.GroupVersionResource]string{
		rbacv1.SchemeGroupVersion.WithResource("clusterrolebindings"): Prefix,
		rbacv1.SchemeGroupVersion.WithResource("clusterroles"):        Prefix,
		rbacv1.SchemeGroupVersion.WithResource("rolebindings"):        Prefix,
		rbacv1.SchemeGroupVersion.WithResource("roles"):               Prefix,
		flowcontrolv1.SchemeGroupVersion.WithResource("flowschemas"):  flowSchemaPrefix,
	} {
		list, err := client.Resource(resource).List(ctx, metav1.ListOptions{})
		if err != nil {
			return err
		}
		for _, object := range list.Items {
			name, ours := strings.CutPrefix(object.Name, prefix)
			if grant, _, _ := strings.Cut(name, ":"); !ours || !matches(grant) {
				continue
			}
			err := client.Resource(resource).Namespace(object.Namespace).Delete(ctx, object.Name, metav1.DeleteOptions{})
			if err != nil && !apierrors.IsNotFound(err) {
				return fmt.Errorf("deleting %s/%s: %w", resource.Resource, object.Name, err)
			}
		}
	}
	return nil
}
