package clientconfig

import (
	"fmt"
	"os"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
)

// LoadKubeconfig reads a kubeconfig, or the pod's own credentials when path is empty.
func LoadKubeconfig(path string) (*rest.Config, error) {
	if path == "" {
		return rest.InClusterConfig()
	}
	if _, err := os.Stat(path); err != nil {
		return nil, fmt.Errorf("kubeconfig: %w", err)
	}
	// The deferred loader is avoided because it silently falls back to in-cluster credentials.
	file, err := (&clientcmd.ClientConfigLoadingRules{ExplicitPath: path}).Load()
	if err != nil {
		return nil, err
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
