package keyrotation

import (
	"net"
	"net/http"
	"time"

	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/transport"
)

const (
	dialTimeout = 10 * time.Second
	// requestTimeout outlasts a webhook's longest timeout.
	requestTimeout = time.Minute
)

// connection is a client of one API server.
type connection struct {
	client    kubernetes.Interface
	metadata  metadata.Interface
	transport *http.Transport
}

// connect uses a transport of its own, which has no proxy and can be closed.
func connect(admin *rest.Config, url string) (*connection, error) {
	tlsConfig, err := rest.TLSConfigFor(admin)
	if err != nil {
		return nil, err
	}
	c := &connection{transport: &http.Transport{
		TLSClientConfig: tlsConfig, TLSHandshakeTimeout: dialTimeout, DialContext: (&net.Dialer{Timeout: dialTimeout}).DialContext, MaxIdleConnsPerHost: rewriters,
	}}
	settings := &rest.Config{Host: url, QPS: -1, WarningHandler: rest.NoWarnings{}}
	client := &http.Client{Transport: transport.NewUserAgentRoundTripper("master-keys", c.transport), Timeout: requestTimeout}
	if c.client, err = kubernetes.NewForConfigAndClient(settings, client); err != nil {
		return nil, err
	}
	c.metadata, err = metadata.NewForConfigAndClient(settings, client)
	return c, err
}
