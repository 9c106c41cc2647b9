package apiserver

import (
	"net/http"

	"k8s.io/apiserver/pkg/server"
	"k8s.io/apiserver/pkg/server/options"
	cliflag "k8s.io/component-base/cli/flag"
)

// virtualHost is a service of master's own on the API server's port, for clients
// that ask for its name in TLS. So it needs no further port, and works whatever
// the API server's certificate and authentication. A nil one adds nothing.
type virtualHost struct {
	name string
	// certFile holds its certificate and key.
	certFile string
	handler  http.Handler
}

// addCertificate does not use the flag, whose syntax has no room for every path.
func (v *virtualHost) addCertificate(serving *options.SecureServingOptions) {
	if v != nil {
		serving.SNICertKeys = append(serving.SNICertKeys, cliflag.NamedCertKey{Names: []string{v.name}, CertFile: v.certFile, KeyFile: v.certFile})
	}
}

func (v *virtualHost) install(cfg *server.Config) {
	if v == nil {
		return
	}
	inner := cfg.BuildHandlerChainFunc
	cfg.BuildHandlerChainFunc = func(api http.Handler, cfg *server.Config) http.Handler {
		next := inner(api, cfg)
		return http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
			if request.TLS != nil && request.TLS.ServerName == v.name {
				v.handler.ServeHTTP(w, request)
			} else {
				next.ServeHTTP(w, request)
			}
		})
	}
}
