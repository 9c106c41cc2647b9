package apiserver

import (
	"slices"
	"strings"

	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apiserver/pkg/admission"
	"k8s.io/apiserver/pkg/authentication/serviceaccount"
	"k8s.io/apiserver/pkg/authentication/user"
	"k8s.io/client-go/tools/cache"
	"k8s.io/kubernetes/plugin/pkg/auth/authorizer/rbac/bootstrappolicy"

	"github.com/master/master/internal/kube/rbac"
)

// stockLeases are the default Leases of the stock programs, by user.
var stockLeases = map[string]cache.ObjectName{
	user.KubeScheduler:         {Namespace: metav1.NamespaceSystem, Name: "kube-scheduler"},
	user.KubeControllerManager: {Namespace: metav1.NamespaceSystem, Name: "kube-controller-manager"},
}

// componentUsers recognizes the components, in this process or outside it, by their users.
type componentUsers struct {
	grantsOf func(user string) []rbac.Grant
	// stock has the users of the stock programs and of upstream's controllers.
	stock sets.Set[string]
	units rbac.Units
	// identityLease is the API server's own Lease.
	identityLease cache.ObjectName
}

func newComponentUsers(grantsOf func(user string) []rbac.Grant) *componentUsers {
	stock := sets.New(user.APIServerUser, user.KubeScheduler, user.KubeControllerManager)
	for _, binding := range bootstrappolicy.ControllerRoleBindings() {
		for _, account := range binding.Subjects {
			stock.Insert(serviceaccount.MakeUsername(account.Namespace, account.Name))
		}
	}
	return &componentUsers{grantsOf: grantsOf, stock: stock}
}

func (c *componentUsers) has(name string) bool {
	return c.stock.Has(name) || strings.HasPrefix(name, "system:master:") || len(c.grantsOf(name)) > 0
}

// writesOwnLease reports whether a component is creating or updating a Lease of its own.
func (c *componentUsers) writesOwnLease(write admission.Attributes) bool {
	if write.GetResource().GroupResource() != coordinationv1.Resource("leases") || write.GetSubresource() != "" || write.GetName() == "" ||
		write.GetOperation() != admission.Create && write.GetOperation() != admission.Update {
		return false
	}
	name, lease := write.GetUserInfo().GetName(), cache.NewObjectName(write.GetNamespace(), write.GetName())
	return lease == stockLeases[name] ||
		lease == c.identityLease && name == user.APIServerUser ||
		slices.ContainsFunc(c.grantsOf(name), func(grant rbac.Grant) bool { return grant.Lease == lease }) ||
		c.units.Owns(name, lease)
}
