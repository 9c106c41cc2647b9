package nodes

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apiserver/pkg/authentication/user"
	"k8s.io/client-go/rest"
	tokenapi "k8s.io/cluster-bootstrap/token/api"

	"github.com/master/master/internal/kube/rbac"
)

// Only the tokens in these groups admit nodes, so a bootstrap token made for another purpose cannot.
const (
	tokenGroup        = tokenapi.BootstrapDefaultGroup + ":master:nodes"
	kubeadmTokenGroup = tokenapi.BootstrapDefaultGroup + ":kubeadm:default-node-token"
)

const (
	rolePrefix = rbac.Prefix + "nodes:"
	// settingsRole is in kube-system.
	settingsRole = rolePrefix + "read-settings"
	// renewalBinding lets nodes renew their client certificates.
	renewalBinding = rolePrefix + "renew-certificate"
	// discoveryRole is in kube-public, and is the only right of anonymous callers that master grants.
	discoveryRole = rolePrefix + "discovery"
)

var tokenHolders = []rbacv1.Subject{rbac.Group(tokenGroup), rbac.Group(kubeadmTokenGroup)}

// AllowJoining grants the rights with which a kubelet trades a token for a certificate, and renews that.
// Publisher grants them too.
func AllowJoining(ctx context.Context, admin *rest.Config) error {
	return rbac.Write(ctx, admin, certificateRights(), true)
}

// certificateRights binds the stock roles by which upstream's approver decides on client certificates.
func certificateRights() []rbac.Object {
	const approved = "system:certificates.k8s.io:certificatesigningrequests:"
	return []rbac.Object{
		rbac.ClusterRoleBinding(rolePrefix+"request-certificate", "system:node-bootstrapper", tokenHolders...),
		rbac.ClusterRoleBinding(rolePrefix+"first-certificate", approved+"nodeclient", tokenHolders...),
		rbac.ClusterRoleBinding(renewalBinding, approved+"selfnodeclient", rbac.Group(user.NodesGroup)),
	}
}

// kubeadmRights let `kubeadm join` check that its name is free, and let it and `kubeadm upgrade node` read the settings.
func kubeadmRights() []rbac.Object {
	const checkName = rolePrefix + "check-name"
	return append([]rbac.Object{
		rbac.ClusterRole(checkName, rbac.Rule(corev1.GroupName, "nodes", "get")),
		rbac.ClusterRoleBinding(checkName, checkName, tokenHolders...),
	}, rbac.BoundRole(metav1.NamespaceSystem, settingsRole, readConfigMaps(kubeadmConfig, kubeletConfig), withTokenHolders(rbac.Group(user.NodesGroup))...)...)
}

func discoveryRights() []rbac.Object {
	return rbac.BoundRole(metav1.NamespacePublic, discoveryRole, readConfigMaps(tokenapi.ConfigMapClusterInfo), withTokenHolders(rbac.User(user.Anonymous))...)
}

func withTokenHolders(other rbacv1.Subject) []rbacv1.Subject {
	return append([]rbacv1.Subject{other}, tokenHolders...)
}

func readConfigMaps(names ...string) []rbacv1.PolicyRule {
	rule := rbac.Rule(corev1.GroupName, "configmaps", "get")
	rule.ResourceNames = names
	return []rbacv1.PolicyRule{rule}
}
