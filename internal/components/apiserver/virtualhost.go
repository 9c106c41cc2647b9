package apiserver

import (
	"net/http"

	"k8s.io/apiserver/pkg/server"
	"k8s.io/apiserver/pkg/server/options"
	cliflag "k8s.io/component-base/cli/flag"
)

// virtualHost serves one of master's own handlers on the API server's port, selected by
// SNI. It needs no extra port, and does not depend on the API server's certificate or
// authentication. The methods of a nil virtualHost do nothing.
type virtualHost struct {
	name string
	// certFile holds its certificate and key.
	certFile string
	handler  http.Handler
}

// addCertificate sets the option directly, because the syntax of --tls-sni-cert-key
// cannot express every path.
func (v *virtualHost) addCertificate(serving *options.SecureServingOptions) {
	if v != nil {
		serving.SNICertKeys = append(serving.SNICertKeys, cliflag.NamedCertKey{Names: []string{v.name}, CertFile: v.certFile, KeyFile: v.certFile})
	}
}

func (v *virtualHost) install(cfg *server.Config) {
	if v == nil {
		return
	}
	addOuterFilter(cfg, func(w http.ResponseWriter, request *http.Request, next http.Handler) {
		if request.TLS != nil && request.TLS.ServerName == v.name {
			next = v.handler
		}
		next.ServeHTTP(w, request)
	})
}
