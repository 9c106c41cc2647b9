package config

import (
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/util/validation"
)

// Controllers configures upstream's controllers.
type Controllers struct {
	Client `yaml:",inline"`
	// Args are flags of kube-controller-manager. They apply to every group too.
	Args Args `yaml:"args,omitempty"`
	// Groups run some controllers under their own Leases instead of the main Lease.
	Groups []ControllerGroup `yaml:"groups,omitempty"`
	// ManualKubeletApproval leaves the requests for kubelets' serving certificates to
	// another approver. Set it if their CA is also trusted for the API server.
	ManualKubeletApproval bool `yaml:"manualKubeletApproval,omitempty"`
}

// ControllerGroup is a set of controllers with a Lease of its own. It runs as the
// component "controllers-NAME".
type ControllerGroup struct {
	// Name is a DNS label.
	Name string `yaml:"name"`
	// Controllers are upstream's names or aliases, as in its --controllers flag.
	Controllers []string `yaml:"controllers"`
	// DisabledInStock declares that every stock kube-controller-manager of the cluster
	// has these controllers disabled. The group may then run while a stock
	// kube-controller-manager holds the main Lease.
	DisabledInStock bool `yaml:"disabledInStock,omitempty"`
	Client          `yaml:",inline"`
}

// NamespaceSecurity configures the UID ranges and SELinux labels of namespaces.
type NamespaceSecurity struct {
	Client `yaml:",inline"`
	// UIDRange is the pool and the size of each block, as FIRST-LAST/SIZE.
	UIDRange string `yaml:"uidRange,omitempty"`
	// ReuseAfter is how long a deleted namespace's block stays unused.
	ReuseAfter time.Duration `yaml:"reuseAfter,omitempty"`
}

// maxGroupName leaves room in a DNS label for the prefix "controllers-".
const maxGroupName = 50

func (v *validator) controllers() {
	seen := map[string]bool{}
	for i, group := range v.cfg.Controllers.Groups {
		field := fmt.Sprintf("controllers.groups[%d]", i)
		v.check(len(validation.IsDNS1123Label(group.Name)) == 0 && len(group.Name) <= maxGroupName, field,
			fmt.Sprintf("want a name of up to %d lower-case letters, digits and dashes, not %q", maxGroupName, group.Name))
		v.check(!seen[group.Name], field, fmt.Sprintf("another group is named %q; rename one", group.Name))
		v.check(len(group.Controllers) > 0, field, "names no controllers; add some, or remove the group")
		seen[group.Name] = true
	}
	v.check(v.cfg.NamespaceSecurity.ReuseAfter > 0, "namespaceSecurity.reuseAfter", "must be above zero")
}
