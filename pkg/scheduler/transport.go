package scheduler

import (
	"context"
	"errors"
	"net/http"
	"os"
	"path/filepath"
	"sync"

	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/client-go/rest"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/master/master/internal/pki"
)

// The scheduler command builds its clients from a kubeconfig file, and an auth
// provider is the one part of such a file that can reach into their transports.
// Master's auth provider replaces each transport with the attempt's, which has the
// credentials and the write fence. The file holds no secret, and is unusable
// without that provider.
const authProvider = "master-attempt"

var sharedTransports sync.Map // kubeconfig path → http.RoundTripper

func init() {
	utilruntime.Must(rest.RegisterAuthProviderPlugin(authProvider,
		func(_ string, settings map[string]string, _ rest.AuthProviderConfigPersister) (rest.AuthProvider, error) {
			transport, ok := sharedTransports.Load(settings["transport"])
			if !ok {
				return nil, errors.New("the scheduler attempt that this kubeconfig belongs to has ended")
			}
			return fixedTransport{transport.(http.RoundTripper)}, nil
		}))
}

// shareTransport writes a kubeconfig in dir whose clients use client's transport.
// New clients can be built from the kubeconfig until ctx ends.
func shareTransport(ctx context.Context, dir string, client *rest.Config) (path string, err error) {
	transport, err := rest.TransportFor(client)
	if err != nil {
		return "", err
	}
	path = filepath.Join(dir, "kubeconfig")
	kubeconfig, err := pki.Kubeconfig(Name, &clientcmdapi.Cluster{Server: client.Host}, &clientcmdapi.AuthInfo{
		AuthProvider: &clientcmdapi.AuthProviderConfig{Name: authProvider, Config: map[string]string{"transport": path}},
	})
	if err != nil {
		return "", err
	}
	sharedTransports.Store(path, transport)
	context.AfterFunc(ctx, func() { sharedTransports.Delete(path) })
	return path, os.WriteFile(path, kubeconfig, 0o600)
}

// fixedTransport is an auth provider that ignores the transport that it is given.
type fixedTransport struct{ transport http.RoundTripper }

func (f fixedTransport) WrapTransport(http.RoundTripper) http.RoundTripper { return f.transport }
func (fixedTransport) Login() error                                        { return nil }

// offline is the transport of a scheduler that is only being checked.
type offline struct{}

func (offline) RoundTrip(*http.Request) (*http.Response, error) {
	return nil, errors.New("there is no cluster while the configuration is checked")
}
