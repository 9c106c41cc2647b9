package locked

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/master/master/internal/supervisor"
)

// LoadKubeconfig reads a kubeconfig, or the pod's own credentials when path is empty.
func LoadKubeconfig(path string) (*rest.Config, error) {
	if path == "" {
		return rest.InClusterConfig()
	}
	if _, err := os.Stat(path); err != nil {
		return nil, fmt.Errorf("kubeconfig: %w", err)
	}
	// Not the deferred loader, which falls back to a pod's credentials unasked.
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

// apiReady returns a probe that passes while the API server is ready for clients.
func apiReady(config *rest.Config) (supervisor.Probe, error) {
	client, err := discovery.NewDiscoveryClientForConfig(config)
	if err != nil {
		return nil, err
	}
	return func(ctx context.Context) error {
		var code int
		err := client.RESTClient().Get().AbsPath("/readyz").MaxRetries(0).Do(ctx).StatusCode(&code).Error()
		switch {
		case err == nil || apierrors.IsForbidden(err):
			return nil // a server that hides its health is up all the same
		case code == http.StatusUnauthorized:
			return errors.New("the API server rejects this component's credentials")
		case code != 0:
			return errors.New("the API server is not ready")
		default:
			return fmt.Errorf("the API server is unreachable: %w", err)
		}
	}, nil
}
