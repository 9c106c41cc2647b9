package controllers

import (
	"io"
	"net/http"
	"os"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/controller-manager/pkg/clientbuilder"
)

// clients builds every client of the controllers, each behind the fence.
type clients struct {
	// root acts as the controller manager itself.
	root clientbuilder.SimpleControllerClientBuilder
	// each acts as one controller's service account.
	each clientbuilder.ControllerClientBuilder
}

func newClients(fenced *rest.Config, useServiceAccounts bool) (clients, error) {
	// The controllers that publish the cluster's CA look only at CAData.
	if len(fenced.CAData) == 0 && fenced.CAFile != "" {
		ca, err := os.ReadFile(fenced.CAFile)
		if err != nil {
			return clients{}, err
		}
		fenced.CAData, fenced.CAFile = ca, ""
	}
	c := clients{root: clientbuilder.SimpleControllerClientBuilder{ClientConfig: fenced}}
	c.each = c.root
	if useServiceAccounts {
		root, err := kubernetes.NewForConfig(fenced)
		if err != nil {
			return clients{}, err
		}
		anonymous := rest.AnonymousClientConfig(fenced)
		anonymous.WrapTransport = fenced.WrapTransport
		c.each = clientbuilder.NewDynamicClientBuilder(anonymous, root.CoreV1(), metav1.NamespaceSystem)
	}
	return c, nil
}

// rootWithoutHealthCheck returns a client builder that skips /healthz, for
// app.CreateControllerContext. That function takes a process-wide informer name and then
// checks /healthz. If the check fails, the name is never released and every later
// attempt fails too. The attempt has already waited for the API server.
func (c clients) rootWithoutHealthCheck() clientbuilder.ControllerClientBuilder {
	config := rest.CopyConfig(c.root.ClientConfig)
	config.Wrap(func(next http.RoundTripper) http.RoundTripper { return healthzSkipper{next} })
	return clientbuilder.SimpleControllerClientBuilder{ClientConfig: config}
}

type healthzSkipper struct{ next http.RoundTripper }

func (s healthzSkipper) RoundTrip(request *http.Request) (*http.Response, error) {
	path := request.URL.Path
	if strings.HasSuffix(path, "/healthz") && !strings.Contains(path, "/api/") && !strings.Contains(path, "/apis/") {
		return &http.Response{StatusCode: http.StatusOK, Body: io.NopCloser(strings.NewReader("ok")), Request: request}, nil
	}
	return s.next.RoundTrip(request)
}

// WrappedRoundTripper lets client-go reach the transport beneath.
func (s healthzSkipper) WrappedRoundTripper() http.RoundTripper { return s.next }
