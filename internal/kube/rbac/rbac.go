// Package rbac grants a user its RBAC permissions, and a FlowSchema that lets the user
// renew its Lease while the API server is busy.
package rbac

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	authorizationv1 "k8s.io/api/authorization/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"
)

// Grant is the rights of one user.
type Grant struct {
	// Name identifies the grant's objects, which are named "master:NAME".
	Name string
	User string
	// Rules apply cluster-wide.
	Rules []rbacv1.PolicyRule
	// ClusterRole names an existing role to grant instead of Rules.
	ClusterRole string
	// NamespaceRules are keyed by the namespace in which they apply.
	NamespaceRules map[string][]rbacv1.PolicyRule
	// Lease names the Lease that the user may hold, if any.
	Lease cache.ObjectName
}

// Rule allows verbs on one resource.
func Rule(group, resource string, verbs ...string) rbacv1.PolicyRule {
	return rbacv1.PolicyRule{APIGroups: []string{group}, Resources: []string{resource}, Verbs: verbs}
}

// RulesIn returns the rules that apply in a namespace or, if namespace is empty, outside
// all namespaces. It leaves out those of ClusterRole.
func (g Grant) RulesIn(namespace string) []rbacv1.PolicyRule {
	if namespace == "" {
		return g.Rules
	}
	rules := slices.Concat(g.Rules, g.NamespaceRules[namespace])
	if g.Lease.Name != "" && g.Lease.Namespace == namespace {
		rules = append(rules, g.leaseRules()...)
	}
	return rules
}

// Apply writes those of the grant's objects that are missing or differ, and returns once
// the API server honours them.
func (g Grant) Apply(ctx context.Context, admin *rest.Config) error {
	if err := Write(ctx, admin, g.Objects(), true); err != nil {
		return fmt.Errorf("granting %s its rights: %w", g.User, err)
	}
	return g.awaitEffect(ctx, admin)
}

// awaitEffect waits briefly for the authorizer's cache to see the grant. A timeout is
// ignored: another authorizer may always deny, and the user's own requests will report
// that.
func (g Grant) awaitEffect(ctx context.Context, admin *rest.Config) error {
	client, err := kubernetes.NewForConfig(admin)
	if err != nil {
		return err
	}
	for _, object := range g.Objects() {
		var rule rbacv1.PolicyRule
		switch role := object.(type) {
		case *rbacv1.ClusterRole:
			rule = role.Rules[len(role.Rules)-1]
		case *rbacv1.Role:
			rule = role.Rules[len(role.Rules)-1]
		}
		if len(rule.Resources) == 0 {
			continue
		}
		review := &authorizationv1.SubjectAccessReview{Spec: authorizationv1.SubjectAccessReviewSpec{
			User: g.User,
			ResourceAttributes: &authorizationv1.ResourceAttributes{
				Namespace: object.GetNamespace(), Verb: cmp.Or(rule.Verbs...), Group: cmp.Or(rule.APIGroups...),
				Resource: rule.Resources[0], Name: cmp.Or(rule.ResourceNames...),
			},
		}}
		_ = wait.PollUntilContextTimeout(ctx, 10*time.Millisecond, time.Second, true, func(ctx context.Context) (bool, error) {
			answer, err := client.AuthorizationV1().SubjectAccessReviews().Create(ctx, review, metav1.CreateOptions{})
			return err == nil && answer.Status.Allowed, nil
		})
	}
	return ctx.Err()
}
