package rbac

import (
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// User is the subject of a user.
func User(name string) rbacv1.Subject {
	return rbacv1.Subject{APIGroup: rbacv1.GroupName, Kind: rbacv1.UserKind, Name: name}
}

// Group is the subject of a group.
func Group(name string) rbacv1.Subject {
	return rbacv1.Subject{APIGroup: rbacv1.GroupName, Kind: rbacv1.GroupKind, Name: name}
}

// ClusterRole returns a ClusterRole.
func ClusterRole(name string, rules ...rbacv1.PolicyRule) Object {
	return &rbacv1.ClusterRole{TypeMeta: rbacKind("ClusterRole"), ObjectMeta: metav1.ObjectMeta{Name: name}, Rules: rules}
}

// ClusterRoleBinding returns a binding of the named ClusterRole.
func ClusterRoleBinding(name, role string, subjects ...rbacv1.Subject) Object {
	return &rbacv1.ClusterRoleBinding{
		TypeMeta: rbacKind("ClusterRoleBinding"), ObjectMeta: metav1.ObjectMeta{Name: name},
		Subjects: subjects, RoleRef: rbacv1.RoleRef{APIGroup: rbacv1.GroupName, Kind: "ClusterRole", Name: role},
	}
}

// BoundRole returns a Role and a RoleBinding of the same name.
func BoundRole(namespace, name string, rules []rbacv1.PolicyRule, subjects ...rbacv1.Subject) []Object {
	meta := metav1.ObjectMeta{Namespace: namespace, Name: name}
	return []Object{
		&rbacv1.Role{TypeMeta: rbacKind("Role"), ObjectMeta: meta, Rules: rules},
		&rbacv1.RoleBinding{
			TypeMeta: rbacKind("RoleBinding"), ObjectMeta: meta,
			Subjects: subjects, RoleRef: rbacv1.RoleRef{APIGroup: rbacv1.GroupName, Kind: "Role", Name: name},
		},
	}
}
