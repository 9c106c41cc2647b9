package clientconfig

import (
	"fmt"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	"k8s.io/utils/ptr"

	"github.com/master/master/internal/files/userfile"
	"github.com/master/master/internal/kube/noproxy"
)

// LoadKubeconfig reads a kubeconfig of this cluster, or the pod's own credentials when path
// is empty. The client uses no proxy, unless the kubeconfig names one.
func LoadKubeconfig(path string) (*rest.Config, error) {
	client, err := load(path)
	if err == nil {
		noproxy.Direct(client)
		followCAFile(client)
	}
	return client, err
}

func load(path string) (*rest.Config, error) {
	if path == "" {
		return rest.InClusterConfig()
	}
	if err := userfile.CheckUpstreamInput(path); err != nil {
		return nil, fmt.Errorf("kubeconfig: %w", err)
	}
	// The deferred loader is avoided because it silently falls back to in-cluster credentials.
	file, err := (&clientcmd.ClientConfigLoadingRules{ExplicitPath: path}).Load()
	if err != nil {
		return nil, err
	}
	if err := checkReferences(file); err != nil {
		return nil, fmt.Errorf("kubeconfig %s: %w", path, err)
	}
	client, err := clientcmd.NewNonInteractiveClientConfig(*file, "", &clientcmd.ConfigOverrides{}, nil).ClientConfig()
	if clientcmd.IsEmptyConfig(err) {
		return nil, fmt.Errorf("kubeconfig %s names no cluster; set its current-context", path)
	} else if err != nil {
		return nil, fmt.Errorf("kubeconfig %s: %w", path, err)
	}
	if !rest.IsConfigTransportTLS(*client) {
		return nil, fmt.Errorf("kubeconfig %s: the server must be an https URL", path)
	}
	return client, nil
}

// checkReferences checks the files that a kubeconfig's current context names.
func checkReferences(file *clientcmdapi.Config) error {
	current := file.Contexts[file.CurrentContext]
	if current == nil {
		return nil
	}
	cluster, user := ptr.Deref(file.Clusters[current.Cluster], clientcmdapi.Cluster{}), ptr.Deref(file.AuthInfos[current.AuthInfo], clientcmdapi.AuthInfo{})
	return userfile.CheckInputs(cluster.CertificateAuthority, user.ClientCertificate, user.ClientKey, user.TokenFile)
}
