package apiserver

import (
	"net/http"

	"k8s.io/apiserver/pkg/server"
)

// filter handles a request, and usually passes it on to next.
type filter func(w http.ResponseWriter, request *http.Request, next http.Handler)

func (f filter) before(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) { f(w, request, next) })
}

// addOuterFilter puts f in front of upstream's filters, and of those added so far.
func addOuterFilter(cfg *server.Config, f filter) {
	chain := cfg.BuildHandlerChainFunc
	cfg.BuildHandlerChainFunc = func(api http.Handler, cfg *server.Config) http.Handler { return f.before(chain(api, cfg)) }
}

// addInnerFilter puts f behind upstream's filters, and behind those added so far. It sees only
// requests that are authorized and have left the priority queues, and its answers are audited.
func addInnerFilter(cfg *server.Config, f filter) {
	chain := cfg.BuildHandlerChainFunc
	cfg.BuildHandlerChainFunc = func(api http.Handler, cfg *server.Config) http.Handler { return chain(f.before(api), cfg) }
}
