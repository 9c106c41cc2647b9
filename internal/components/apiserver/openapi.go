package apiserver

import (
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/emicklei/go-restful/v3"
	"k8s.io/apiserver/pkg/features"
	"k8s.io/apiserver/pkg/server"
	"k8s.io/apiserver/pkg/server/mux"
	"k8s.io/apiserver/pkg/server/routes"
	utilfeature "k8s.io/apiserver/pkg/util/feature"
	"k8s.io/kube-openapi/pkg/common"
	"k8s.io/kube-openapi/pkg/common/restfuladapter"
	"k8s.io/kube-openapi/pkg/handler3"
)

const (
	openAPIV2 = "/openapi/v2"
	openAPIV3 = "/openapi/v3"
	// keepDocument is how long an OpenAPI v3 document stays in memory after its last request.
	keepDocument = time.Minute
)

// lazyOpenAPI builds the OpenAPI documents of the built-in types when they are asked for.
// Upstream builds them all at the start, and keeps them.
//
// The v3 index is polled all the time, and upstream's holds a hash of each document. Ours
// holds a hash of what the document is built from, so it needs no document.
type lazyOpenAPI struct {
	routes    routes.OpenAPI
	version   string
	documents []*document
}

func deferOpenAPI(builtin *server.Config) *lazyOpenAPI {
	builtin.SkipOpenAPIInstallation = true
	// The first builder would put a closure here that keeps the schemas of all types alive.
	v2, v3 := builtin.OpenAPIConfig, builtin.OpenAPIV3Config
	//nolint:staticcheck // upstream still sets only the deprecated field
	v2.GetOperationIDAndTagsFromRoute, v3.GetOperationIDAndTagsFromRoute = fromRoute(v2.GetOperationIDAndTags), fromRoute(v3.GetOperationIDAndTags)
	return &lazyOpenAPI{routes: routes.OpenAPI{Config: v2, V3Config: v3}, version: builtin.EffectiveVersion.String()}
}

func fromRoute(operation func(*restful.Route) (string, []string, error)) func(common.Route) (string, []string, error) {
	return func(route common.Route) (string, []string, error) {
		adapter, ok := route.(*restfuladapter.RouteAdapter)
		if !ok {
			return "", nil, fmt.Errorf("the route %s is not go-restful's", route.Path())
		}
		return operation(adapter.Route)
	}
}

// attach registers the OpenAPI paths on the server of the built-in types, as upstream
// would have.
func (l *lazyOpenAPI) attach(target server.DelegationTarget) error {
	builtin, ok := target.(*server.GenericAPIServer)
	if !ok {
		return errors.New("the aggregator no longer delegates to the server of the built-in types")
	}
	container, paths := builtin.Handler.GoRestfulContainer, builtin.Handler.NonGoRestfulMux
	// The aggregator keeps its own copy of v2 for good, so dropping ours would gain little.
	v2 := sync.OnceValue(func() http.Handler {
		documents := mux.NewPathRecorderMux("openapi")
		l.routes.InstallV2(container, documents)
		return documents
	})
	paths.HandleFunc(openAPIV2, func(w http.ResponseWriter, request *http.Request) { v2().ServeHTTP(w, request) })

	index := handler3.OpenAPIV3Discovery{Paths: map[string]handler3.OpenAPIV3DiscoveryGroupVersion{}}
	byPath := map[string]http.Handler{}
	for _, service := range container.RegisteredWebServices() {
		d := &document{routes: l.routes, service: service, hash: l.hash(service)}
		path := openAPIV3 + service.RootPath()
		index.Paths[strings.TrimPrefix(service.RootPath(), "/")] = handler3.OpenAPIV3DiscoveryGroupVersion{ServerRelativeURL: path + "?hash=" + d.hash}
		byPath[path], l.documents = d, append(l.documents, d)
	}
	encoded, err := json.Marshal(index)
	paths.HandleFunc(openAPIV3, func(w http.ResponseWriter, _ *http.Request) {
		_, _ = w.Write(encoded) // only the aggregator asks, and its writer is a buffer
	})
	paths.HandlePrefix(openAPIV3+"/", http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		if d, found := byPath[request.URL.Path]; found {
			d.ServeHTTP(w, request)
		} else {
			http.NotFound(w, request)
		}
	}))
	return err
}

// hash changes with the version and the gate that fix the schemas, and with the routes that are served.
func (l *lazyOpenAPI) hash(service *restful.WebService) string {
	sum := sha256.New()
	fmt.Fprintln(sum, l.version, utilfeature.DefaultFeatureGate.Enabled(features.OpenAPIEnums), l.routes.V3Config.Info.Version, len(l.routes.V3Config.SecuritySchemes))
	for _, route := range service.Routes() {
		fmt.Fprintln(sum, route.Method, route.Path, route.Operation, route.Consumes, route.Produces)
	}
	return fmt.Sprintf("%X", sum.Sum(nil)[:16])
}

// dropDefinitions frees the schemas of all types, which the servers needed while they were
// built. The builder of a document makes them again.
func (l *lazyOpenAPI) dropDefinitions() { l.routes.V3Config.Definitions = nil }

// release stops the timers, which would keep a stopped server in memory.
func (l *lazyOpenAPI) release() {
	for _, d := range l.documents {
		d.drop()
	}
}

// document is the OpenAPI v3 document of one group version.
type document struct {
	routes  routes.OpenAPI
	service *restful.WebService
	hash    string

	mu sync.Mutex
	// built and unused are nil while the document is not in memory.
	built  *handler3.OpenAPIService
	unused *time.Timer
}

func (d *document) ServeHTTP(w http.ResponseWriter, request *http.Request) {
	// Upstream's handler would redirect to its own hash. A URL with another server's hash
	// is answered too, but must not be cached.
	if request.URL.Query().Get("hash") == d.hash {
		w.Header().Set("Cache-Control", "public, immutable")
		w.Header().Set("Expires", time.Now().AddDate(1, 0, 0).UTC().Format(http.TimeFormat))
	}
	request = request.Clone(request.Context())
	request.URL.RawQuery = ""
	d.load().HandleGroupVersion(w, request)
}

func (d *document) load() *handler3.OpenAPIService {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.built == nil {
		d.built = d.routes.InstallV3(restful.NewContainer().Add(d.service), mux.NewPathRecorderMux("openapi"))
		d.unused = time.AfterFunc(keepDocument, d.drop)
	}
	d.unused.Reset(keepDocument)
	return d.built
}

func (d *document) drop() {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.built != nil {
		d.unused.Stop()
		d.built, d.unused = nil, nil
	}
}
