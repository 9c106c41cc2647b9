package rbac

import (
	"slices"
	"strings"

	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/labels"
	rbaclisters "k8s.io/client-go/listers/rbac/v1"
	"k8s.io/client-go/tools/cache"
)

// UnitSuffix follows a component's name in the name of the grant for its split unit's process.
const UnitSuffix = ".unit"

// Units recognizes split units by the bindings that `master split` has written.
type Units struct {
	RoleBindings        rbaclisters.RoleBindingLister
	ClusterRoleBindings rbaclisters.ClusterRoleBindingLister
}

// Owns reports whether user is that of a split unit, and lease is one of the unit's
// Leases. The Lease's RoleBinding is not proof enough, because a tenant can write one.
func (u Units) Owns(user string, lease cache.ObjectName) bool {
	bindings, _ := u.RoleBindings.RoleBindings(lease.Namespace).List(labels.Everything()) // a cache cannot fail
	return slices.ContainsFunc(bindings, func(binding *rbacv1.RoleBinding) bool {
		grant, isLeases := strings.CutSuffix(binding.Name, ":"+lease.Name)
		if !isLeases || !strings.HasPrefix(grant, Prefix) || !hasUser(binding.Subjects, user) {
			return false
		}
		// The grant of an additional Lease is named COMPONENT.LEASE.
		unit, err := u.ClusterRoleBindings.Get(strings.TrimSuffix(grant, "."+lease.Name) + UnitSuffix)
		return err == nil && hasUser(unit.Subjects, user)
	})
}

func hasUser(subjects []rbacv1.Subject, user string) bool {
	return slices.ContainsFunc(subjects, func(subject rbacv1.Subject) bool { return subject.Kind == rbacv1.UserKind && subject.Name == user })
}
