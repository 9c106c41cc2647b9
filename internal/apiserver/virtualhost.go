package apiserver

import (
	"net/http"

	"k8s.io/apiserver/pkg/server"
	"k8s.io/apiserver/pkg/server/options"
	cliflag "k8s.io/component-base/cli/flag"
)

// VirtualHost is a service of master's own on the API server's port, for clients
// that ask for its name in TLS. So it needs no further port, and works whatever
// the API server's certificate and authentication. A nil one adds nothing.
type VirtualHost struct {
	Name string
	// CertFile holds its certificate and key.
	CertFile string
	Handler  http.Handler
}

// addCertificate does not use the flag, whose syntax has no room for every path.
func (v *VirtualHost) addCertificate(serving *options.SecureServingOptions) {
	if v != nil {
		serving.SNICertKeys = append(serving.SNICertKeys, cliflag.NamedCertKey{Names: []string{v.Name}, CertFile: v.CertFile, KeyFile: v.CertFile})
	}
}

func (v *VirtualHost) install(cfg *server.Config) {
	if v == nil {
		return
	}
	inner := cfg.BuildHandlerChainFunc
	cfg.BuildHandlerChainFunc = func(api http.Handler, cfg *server.Config) http.Handler {
		next := inner(api, cfg)
		return http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
			if request.TLS != nil && request.TLS.ServerName == v.Name {
				v.Handler.ServeHTTP(w, request)
			} else {
				next.ServeHTTP(w, request)
			}
		})
	}
}
