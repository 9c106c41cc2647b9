package split

import (
	"bytes"
	"context"
	"os"
	"slices"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	certificatesv1 "k8s.io/api/certificates/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/rand"
	"k8s.io/client-go/rest"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	"sigs.k8s.io/yaml"

	"github.com/master/master/internal/access"
	"github.com/master/master/internal/pki"
	"github.com/master/master/internal/plane"
	"github.com/master/master/internal/unitcert"
)

const (
	statusCertFile = "status.pem"
	clientCAFile   = "client-ca.crt"
	// longLifetime is for certificates that nothing renews.
	longLifetime = 5 * 365 * 24 * time.Hour
)

func (u *unit) kubeconfigFile() string { return u.Component + ".kubeconfig" }

func (u *unit) issueCredentials() error {
	store, user := u.plane.PKI(), u.component.Locked.UserName()
	name := u.service + "-" + rand.String(5)
	leaf := unitcert.Leaf(name, user, u.plane.CertificateLifetime())
	if u.Stock {
		leaf = pki.Leaf{Name: name, Authority: pki.ClientCA, User: user, Lifetime: longLifetime}
	}
	client, err := store.Issue(leaf)
	if err != nil {
		return err
	}
	serving, err := store.Issue(pki.Leaf{
		Name: name + ".status", Authority: pki.ServingCA, User: u.service, Hosts: []string{plane.StatusName}, Lifetime: longLifetime,
	})
	if err != nil {
		return err
	}
	servingCA, err := os.ReadFile(store.CACert(pki.ServingCA))
	if err != nil {
		return err
	}
	clientCA, err := os.ReadFile(store.CACert(pki.ClientCA))
	if err != nil {
		return err
	}
	// One file, named relative to the kubeconfig, which a renewal replaces whole.
	pair := u.Component + "-client.pem"
	kubeconfig, err := pki.Kubeconfig(user,
		&clientcmdapi.Cluster{Server: u.plane.EndpointURL, CertificateAuthorityData: servingCA},
		&clientcmdapi.AuthInfo{ClientCertificate: pair, ClientKey: pair})
	u.files.Add(u.kubeconfigFile(), kubeconfig)
	u.files.Add(pair, slices.Concat(client.Cert, client.Key))
	u.files.Add(statusCertFile, slices.Concat(serving.Cert, serving.Key))
	u.files.Add(clientCAFile, clientCA)
	return err
}

// grant applies the unit's rights, and records them in rbac.yaml.
func (u *unit) grant(ctx context.Context, admin *rest.Config) error {
	declared := u.component.Locked
	grants := []access.Grant{declared.Grant(u.settings), u.processGrant()}
	controllers, err := u.plane.ControllersUnit(u.Component)
	if err != nil {
		return err
	}
	for _, lease := range controllers.SecondLeases {
		grants = append(grants, declared.SecondGrant(lease.Namespace, lease.Name))
	}
	var documents [][]byte
	for _, grant := range grants {
		if err := grant.Apply(ctx, admin); err != nil {
			return err
		}
		for _, object := range grant.Objects() {
			document, err := yaml.Marshal(object)
			if err != nil {
				return err
			}
			documents = append(documents, document)
		}
	}
	u.files.Add("rbac.yaml", bytes.Join(documents, []byte("---\n")))
	return nil
}

// processGrant is what the unit's process does beside the component: check the
// callers of its status port, record events, and renew its certificate.
func (u *unit) processGrant() access.Grant {
	grant := access.Grant{
		Name: u.Component + ".unit", User: u.component.Locked.UserName(),
		Rules: []rbacv1.PolicyRule{
			access.Rule(authenticationv1.GroupName, "tokenreviews", "create"),
			access.Rule(authorizationv1.GroupName, "subjectaccessreviews", "create"),
			access.Rule(certificatesv1.GroupName, "certificatesigningrequests", "create", "get", "list", "watch"),
		},
		NamespaceRules: map[string][]rbacv1.PolicyRule{
			u.settings.Election.ResourceNamespace: {access.Rule(corev1.GroupName, "events", "create", "patch")},
		},
	}
	publishedCA := access.Rule(corev1.GroupName, "configmaps", "get", "list", "watch")
	publishedCA.ResourceNames = []string{"extension-apiserver-authentication"}
	grant.NamespaceRules[metav1.NamespaceSystem] = append(grant.NamespaceRules[metav1.NamespaceSystem], publishedCA)
	return grant
}
