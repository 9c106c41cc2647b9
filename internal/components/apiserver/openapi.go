package apiserver

import (
	"errors"
	"io"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"

	"k8s.io/apiserver/pkg/server"
	"k8s.io/apiserver/pkg/server/mux"
	"k8s.io/apiserver/pkg/server/routes"
)

const (
	openAPIV2 = "/openapi/v2"
	openAPIV3 = "/openapi/v3"
)

// lazyOpenAPI builds the OpenAPI documents of the built-in types on the first request,
// so that building them does not delay start-up.
//
// Clients get the documents from the aggregator. The aggregator fetches v2 on demand,
// but polls the v3 index every second, so it is served an empty index until a client
// asks for v3. Mutating admission policies ask for v3 as soon as the server serves, so
// v3 is built while upstream's start-up hooks sleep.
type lazyOpenAPI struct {
	routes routes.OpenAPI
	v2, v3 func() http.Handler
	// wanted is set once v3 is built. indexed is closed once the aggregator has fetched the
	// v3 index.
	wanted    atomic.Bool
	indexed   chan struct{}
	indexOnce sync.Once
}

func deferOpenAPI(builtin, aggregator *server.Config) *lazyOpenAPI {
	builtin.SkipOpenAPIInstallation = true
	l := &lazyOpenAPI{routes: routes.OpenAPI{Config: builtin.OpenAPIConfig, V3Config: builtin.OpenAPIV3Config}, indexed: make(chan struct{})}
	// The filter is innermost, so that only an authorized request triggers a build.
	outer := aggregator.BuildHandlerChainFunc
	aggregator.BuildHandlerChainFunc = func(api http.Handler, cfg *server.Config) http.Handler {
		return outer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
			if strings.HasPrefix(request.URL.Path, openAPIV3) {
				l.v3()
				l.wanted.Store(true)
				select {
				case <-l.indexed:
				case <-request.Context().Done():
					return
				}
			}
			api.ServeHTTP(w, request)
		}), cfg)
	}
	return l
}

// attach registers the OpenAPI paths on the server of the built-in types, as upstream
// would have.
func (l *lazyOpenAPI) attach(target server.DelegationTarget) error {
	builtin, ok := target.(*server.GenericAPIServer)
	if !ok {
		return errors.New("the aggregator no longer delegates to the server of the built-in types")
	}
	onDemand := func(install func(*mux.PathRecorderMux)) func() http.Handler {
		return sync.OnceValue(func() http.Handler {
			documents := mux.NewPathRecorderMux("openapi")
			install(documents)
			return documents
		})
	}
	container, paths := builtin.Handler.GoRestfulContainer, builtin.Handler.NonGoRestfulMux
	l.v2 = onDemand(func(documents *mux.PathRecorderMux) { l.routes.InstallV2(container, documents) })
	l.v3 = onDemand(func(documents *mux.PathRecorderMux) { l.routes.InstallV3(container, documents) })

	paths.HandleFunc(openAPIV2, func(w http.ResponseWriter, request *http.Request) { l.v2().ServeHTTP(w, request) })
	paths.HandleFunc(openAPIV3, l.serveV3)
	paths.HandlePrefix(openAPIV3+"/", http.HandlerFunc(l.serveV3))
	return nil
}

func (l *lazyOpenAPI) serveV3(w http.ResponseWriter, request *http.Request) {
	if !l.wanted.Load() {
		_, _ = io.WriteString(w, "{}") // the aggregator's writer is a buffer
		return
	}
	l.v3().ServeHTTP(w, request)
	// The aggregator holds its lock while it polls, so the requests released here see the new index.
	l.indexOnce.Do(func() { close(l.indexed) })
}
