package split

import (
	"os"
	"slices"
	"time"

	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/master/master/internal/migration/units"
	"github.com/master/master/internal/pki"
	"github.com/master/master/internal/pki/credentials"
	"github.com/master/master/internal/pki/unitcert"
)

const (
	clientCAFile = "client-ca.crt"
	// longLifetime is for certificates that nothing renews.
	longLifetime = 5 * 365 * 24 * time.Hour
)

func (u *unit) kubeconfigFile() string { return u.Component + ".kubeconfig" }

func (u *unit) clientCertFile() string { return u.Component + "-client.pem" }

// issue asks for a certificate that nothing renews, and returns the path of the file
// that will hold it and its key. The leaf's name is put after the unit's.
func (u *unit) issue(file string, leaf pki.Leaf) (path string) {
	leaf.Lifetime = longLifetime
	u.certificates[file] = leaf
	return u.path(file)
}

// issueCertificates puts each certificate and its key in one file, so that a renewal can
// replace both atomically.
func (u *unit) issueCertificates() error {
	for file, leaf := range u.certificates {
		if leaf.Name != u.record.Name {
			leaf.Name = u.record.Name + "." + leaf.Name
		}
		credential, err := u.spec.PKI().Issue(leaf)
		if err != nil {
			return err
		}
		u.files.Add(file, slices.Concat(credential.Cert, credential.Key))
	}
	return nil
}

// addCA adds the certificate of an authority, without its key.
func (u *unit) addCA(file string, authority pki.Authority) (path string, err error) {
	cert, err := os.ReadFile(u.spec.PKI().CACert(authority))
	return u.files.Add(file, cert), err
}

// addStatusCredentials adds the files of the unit's status port.
func (u *unit) addStatusCredentials() error {
	u.issue(units.StatusCertFile, pki.Leaf{Name: units.StatusLeaf, Authority: pki.ServingCA, User: u.record.Service, Hosts: []string{credentials.StatusName}})
	_, err := u.addCA(clientCAFile, pki.ClientCA)
	return err
}

// addCredentials adds what a component with a Lease needs to call the API server.
func (u *unit) addCredentials() error {
	user, pair := u.component.User, u.clientCertFile()
	if u.Stock {
		u.issue(pair, pki.Leaf{Name: u.record.Name, Authority: pki.ClientCA, User: user})
	} else {
		u.certificates[pair] = unitcert.Leaf(u.record.Name, user, u.spec.Config.Certificates.Lifetime)
	}
	servingCA, err := os.ReadFile(u.spec.PKI().CACert(pki.ServingCA))
	if err != nil {
		return err
	}
	u.record.APIServerURL = u.spec.EndpointURL
	kubeconfig, err := pki.Kubeconfig(user,
		&clientcmdapi.Cluster{Server: u.spec.EndpointURL, CertificateAuthorityData: servingCA},
		&clientcmdapi.AuthInfo{ClientCertificate: pair, ClientKey: pair})
	if err != nil {
		return err
	}
	u.files.Add(u.kubeconfigFile(), kubeconfig)
	return u.addStatusCredentials()
}
