package rbac

import (
	"cmp"
	"maps"
	"slices"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	flowcontrolv1 "k8s.io/api/flowcontrol/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// Prefix begins the name of each role and binding of a grant.
const Prefix = "master:"

const flowSchemaPrefix = "master-leader-election-"

// Object is an API object with its kind set.
type Object interface {
	metav1.Object
	runtime.Object
}

// Objects returns what makes up the grant, in the order in which to apply it.
func (g Grant) Objects() []Object {
	var objects []Object
	name := Prefix + g.Name
	if len(g.Rules) > 0 {
		objects = append(objects, ClusterRole(name, g.Rules...))
	}
	if len(g.Rules) > 0 || g.ClusterRole != "" {
		objects = append(objects, ClusterRoleBinding(name, cmp.Or(g.ClusterRole, name), g.subject()))
	}
	for _, namespace := range slices.Sorted(maps.Keys(g.NamespaceRules)) {
		objects = append(objects, g.role(namespace, name, g.NamespaceRules[namespace]...)...)
	}
	if g.Lease.Name != "" {
		// The role's name includes the Lease, so that processes configured with different Leases
		// during a change do not overwrite each other's role.
		objects = append(objects, g.role(g.Lease.Namespace, name+":"+g.Lease.Name, g.leaseRules()...)...)
		objects = append(objects, g.flowSchema())
	}
	return objects
}

func (g Grant) leaseRules() []rbacv1.PolicyRule {
	// RBAC cannot limit create to one name.
	create := Rule(coordinationv1.GroupName, "leases", "create")
	hold := Rule(coordinationv1.GroupName, "leases", "get", "watch", "update")
	hold.ResourceNames = []string{g.Lease.Name}
	return []rbacv1.PolicyRule{create, hold}
}

func (g Grant) role(namespace, name string, rules ...rbacv1.PolicyRule) []Object {
	if len(rules) == 0 {
		return nil
	}
	return append([]Object{&corev1.Namespace{TypeMeta: kind(corev1.SchemeGroupVersion, "Namespace"), ObjectMeta: metav1.ObjectMeta{Name: namespace}}},
		BoundRole(namespace, name, rules, g.subject())...)
}

// flowSchema does for the user what upstream's system-leader-election does for
// the two stock users.
func (g Grant) flowSchema() Object {
	const stockPrecedence = 100
	return &flowcontrolv1.FlowSchema{
		TypeMeta:   kind(flowcontrolv1.SchemeGroupVersion, "FlowSchema"),
		ObjectMeta: metav1.ObjectMeta{Name: flowSchemaPrefix + g.Name},
		Spec: flowcontrolv1.FlowSchemaSpec{
			PriorityLevelConfiguration: flowcontrolv1.PriorityLevelConfigurationReference{Name: "leader-election"},
			MatchingPrecedence:         stockPrecedence,
			DistinguisherMethod:        &flowcontrolv1.FlowDistinguisherMethod{Type: flowcontrolv1.FlowDistinguisherMethodByUserType},
			Rules: []flowcontrolv1.PolicyRulesWithSubjects{{
				Subjects: []flowcontrolv1.Subject{{Kind: flowcontrolv1.SubjectKindUser, User: &flowcontrolv1.UserSubject{Name: g.User}}},
				ResourceRules: []flowcontrolv1.ResourcePolicyRule{{
					Verbs: []string{"get", "create", "update"}, APIGroups: []string{coordinationv1.GroupName},
					Resources: []string{"leases"}, Namespaces: []string{g.Lease.Namespace},
				}},
			}},
		},
	}
}

func (g Grant) subject() rbacv1.Subject { return User(g.User) }

func rbacKind(name string) metav1.TypeMeta { return kind(rbacv1.SchemeGroupVersion, name) }

func kind(version schema.GroupVersion, name string) metav1.TypeMeta {
	return metav1.TypeMeta{APIVersion: version.String(), Kind: name}
}
