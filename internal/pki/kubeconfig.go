package pki

import (
	"os"
	"path/filepath"

	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/master/master/internal/files/atomicfile"
)

// WriteKubeconfig writes a kubeconfig for use on this host. It refers to the
// leaf's file, so that clients pick up renewals. The path is relative, so that the
// data directory can be moved.
func (s Store) WriteKubeconfig(path, server string, leaf Leaf) error {
	relative, err := filepath.Rel(filepath.Dir(path), string(s))
	if err != nil {
		return err
	}
	from := Store(relative)
	data, err := Kubeconfig(leaf.User,
		&clientcmdapi.Cluster{Server: server, CertificateAuthority: from.CACert(ServingCA)},
		&clientcmdapi.AuthInfo{ClientCertificate: from.LeafFile(leaf.Name), ClientKey: from.LeafFile(leaf.Name)})
	if err != nil {
		return err
	}
	return atomicfile.Write(path, data)
}

// PortableKubeconfig returns a kubeconfig that embeds all that it needs.
func (s Store) PortableKubeconfig(server, user string, credential Credential) ([]byte, error) {
	ca, err := os.ReadFile(s.CACert(ServingCA))
	if err != nil {
		return nil, err
	}
	return Kubeconfig(user,
		&clientcmdapi.Cluster{Server: server, CertificateAuthorityData: ca},
		&clientcmdapi.AuthInfo{ClientCertificateData: credential.Cert, ClientKeyData: credential.Key})
}

// Kubeconfig returns a kubeconfig with one cluster and one user.
func Kubeconfig(user string, cluster *clientcmdapi.Cluster, auth *clientcmdapi.AuthInfo) ([]byte, error) {
	const clusterName = "master"
	context := user + "@" + clusterName
	return clientcmd.Write(clientcmdapi.Config{
		Clusters:       map[string]*clientcmdapi.Cluster{clusterName: cluster},
		AuthInfos:      map[string]*clientcmdapi.AuthInfo{user: auth},
		Contexts:       map[string]*clientcmdapi.Context{context: {Cluster: clusterName, AuthInfo: user}},
		CurrentContext: context,
	})
}
