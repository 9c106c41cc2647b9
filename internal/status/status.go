// Package status is the status port: health for anyone, metrics for those who
// may read them. It works while any component is down.
package status

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"time"

	"k8s.io/apiserver/pkg/server"
	"k8s.io/apiserver/pkg/server/dynamiccertificates"
	"k8s.io/client-go/rest"
	certutil "k8s.io/client-go/util/cert"

	"github.com/master/master/internal/supervisor"
)

const shutdownTimeout = 200 * time.Millisecond

// Server is the status port of a process.
type Server struct {
	// CertFile holds the serving certificate and its key. Empty means self-signed.
	CertFile string
	// ClientCAFile verifies client certificates. Empty means the cluster's
	// published client CA.
	ClientCAFile string
	// Cluster checks tokens and permissions. It is nil without an API server.
	Cluster  *rest.Config
	Statuses func() []supervisor.Status
}

// Serve answers on listener until ctx ends.
func (s Server) Serve(ctx context.Context, listener net.Listener) error {
	cert, err := s.certificate()
	if err != nil {
		return fmt.Errorf("the status port's certificate: %w", err)
	}
	guard, err := newGuard(s.ClientCAFile, s.Cluster)
	if err != nil {
		return fmt.Errorf("the status port's authentication: %w", err)
	}
	mux := http.NewServeMux()
	mux.HandleFunc("GET /livez", s.live)
	mux.HandleFunc("GET /healthz", s.live)
	mux.HandleFunc("GET /readyz", s.ready)
	mux.Handle("GET /metrics", guard.protect(metricsHandler()))

	serving := server.SecureServingInfo{Listener: listener, Cert: cert, ClientCA: guard.clientCA}
	stopped, listenerStopped, err := serving.Serve(mux, shutdownTimeout, ctx.Done())
	if err != nil {
		return err
	}
	<-listenerStopped
	<-stopped
	return nil
}

func (s Server) certificate() (dynamiccertificates.CertKeyContentProvider, error) {
	if s.CertFile != "" {
		return dynamiccertificates.NewDynamicServingContentFromFiles("status", s.CertFile, s.CertFile)
	}
	cert, key, err := certutil.GenerateSelfSignedCertKey("localhost", []net.IP{net.IPv4(127, 0, 0, 1)}, nil)
	if err != nil {
		return nil, err
	}
	return dynamiccertificates.NewStaticCertKeyContent("status", cert, key)
}
