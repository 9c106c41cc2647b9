package runner

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/discovery"
	coordinationclient "k8s.io/client-go/kubernetes/typed/coordination/v1"
	"k8s.io/client-go/rest"

	"github.com/master/master/internal/kube/clientconfig"
	"github.com/master/master/internal/supervisor"
)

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

func clientConfig(name string, settings clientconfig.Settings, kubeconfig string) (*rest.Config, error) {
	connection := settings.Connection
	client, err := clientconfig.LoadKubeconfig(cmp.Or(connection.Kubeconfig, kubeconfig))
	if err != nil {
		return nil, err
	}
	client.QPS, client.Burst = connection.QPS, int(connection.Burst)
	client.ContentType, client.AcceptContentTypes = connection.ContentType, connection.AcceptContentTypes
	client.DisableCompression = true
	// The API server names a field manager after the user agent.
	client.UserAgent = "master-" + name
	return client, nil
}

// probe checks that a component which has reached its Lease before still can. A
// leader would otherwise notice only at its renew deadline, and a standby later.
func probe(ctx context.Context, name string, settings clientconfig.Settings, kubeconfig string) error {
	config, err := clientConfig(name, settings, kubeconfig)
	if err != nil || !settings.Election.LeaderElect {
		return err
	}
	client, err := coordinationclient.NewForConfig(config)
	if err != nil {
		return err
	}
	if _, err := client.Leases(settings.Lease().Namespace).Get(ctx, settings.Lease().Name, metav1.GetOptions{}); err != nil {
		return fmt.Errorf("it cannot read its Lease: %w", err)
	}
	return nil
}
