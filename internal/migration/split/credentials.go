package split

import (
	"os"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/rand"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/master/master/internal/pki"
	"github.com/master/master/internal/pki/credentials"
	"github.com/master/master/internal/pki/unitcert"
)

const (
	statusCertFile = "status.pem"
	clientCAFile   = "client-ca.crt"
	// longLifetime is for certificates that nothing renews.
	longLifetime = 5 * 365 * 24 * time.Hour
)

func (u *unit) kubeconfigFile() string { return u.Component + ".kubeconfig" }

func (u *unit) clientCertFile() string { return u.Component + "-client.pem" }

func (u *unit) issueCredentials() error {
	store, user := u.spec.PKI(), u.component.User
	name := u.service + "-" + rand.String(5)
	leaf := unitcert.Leaf(name, user, u.spec.Config.Certificates.Lifetime)
	if u.Stock {
		leaf = pki.Leaf{Name: name, Authority: pki.ClientCA, User: user, Lifetime: longLifetime}
	}
	client, err := store.Issue(leaf)
	if err != nil {
		return err
	}
	serving, err := store.Issue(pki.Leaf{
		Name: name + ".status", Authority: pki.ServingCA, User: u.service, Hosts: []string{credentials.StatusName}, Lifetime: longLifetime,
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
	// The certificate and key share one file, so that a renewal replaces both
	// atomically. The kubeconfig names it by a relative path.
	pair := u.clientCertFile()
	kubeconfig, err := pki.Kubeconfig(user,
		&clientcmdapi.Cluster{Server: u.spec.EndpointURL, CertificateAuthorityData: servingCA},
		&clientcmdapi.AuthInfo{ClientCertificate: pair, ClientKey: pair})
	u.files.Add(u.kubeconfigFile(), kubeconfig)
	u.files.Add(pair, slices.Concat(client.Cert, client.Key))
	u.files.Add(statusCertFile, slices.Concat(serving.Cert, serving.Key))
	u.files.Add(clientCAFile, clientCA)
	return err
}
