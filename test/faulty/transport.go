package main

import (
	"net/http"
	"path"

	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/client-go/rest"
)

// A kubeconfig that names the auth provider "faulty" puts a place for a fault
// inside whichever upstream goroutine uses it, such as "POST-replicasets".
func init() {
	utilruntime.Must(rest.RegisterAuthProviderPlugin("faulty", func(string, map[string]string, rest.AuthProviderConfigPersister) (rest.AuthProvider, error) {
		return transport{}, nil
	}))
}

type transport struct{ next http.RoundTripper }

func (transport) WrapTransport(next http.RoundTripper) http.RoundTripper { return transport{next} }
func (transport) Login() error                                           { return nil }

func (t transport) RoundTrip(request *http.Request) (*http.Response, error) {
	if err := strike(request.Method + "-" + path.Base(request.URL.Path)); err != nil {
		return nil, err
	}
	return t.next.RoundTrip(request)
}
