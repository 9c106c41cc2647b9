package gpuextender

import (
	"context"
	"encoding/json"
	"io"
	"net/http"
	"sync/atomic"

	"k8s.io/apiserver/pkg/authentication/authenticator"
	"k8s.io/apiserver/pkg/authentication/request/x509"
	"k8s.io/apiserver/pkg/authentication/user"
	"k8s.io/apiserver/pkg/server/dynamiccertificates"

	"github.com/master/master/internal/scheduling/profiles"
)

// maxRequestBytes holds the largest pod with the names of 5,000 nodes.
const maxRequestBytes = 8 << 20

type routes struct {
	*http.ServeMux
	callers authenticator.Request
	// active is nil outside the term.
	active atomic.Pointer[extender]
}

func newRoutes(clientCA dynamiccertificates.CAContentProvider) *routes {
	r := &routes{ServeMux: http.NewServeMux(), callers: x509.NewDynamic(clientCA.VerifyOptions, x509.CommonNameUserConversion)}
	r.HandleFunc("GET /readyz", func(w http.ResponseWriter, _ *http.Request) {
		if r.leader(w) != nil {
			_, _ = io.WriteString(w, "ok\n")
		}
	})
	serve(r, profiles.FilterVerb, (*extender).filter)
	serve(r, profiles.PrioritizeVerb, (*extender).prioritize)
	serve(r, profiles.BindVerb, (*extender).bind)
	return r
}

// leader returns the active extender. On a standby, it responds with 503 and returns nil.
func (r *routes) leader(w http.ResponseWriter) *extender {
	e := r.active.Load()
	if e == nil {
		http.Error(w, "not ready: this extender does not hold the Lease", http.StatusServiceUnavailable)
	}
	return e
}

func serve[Args, Result any](r *routes, verb string, answer func(*extender, context.Context, Args) (Result, error)) {
	r.HandleFunc("POST /"+verb, func(w http.ResponseWriter, request *http.Request) {
		caller, known, err := r.callers.AuthenticateRequest(request)
		if err != nil || !known {
			http.Error(w, "a client certificate from the cluster's CA is required", http.StatusUnauthorized)
			return
		}
		// Every node has a certificate from that CA, and must not bind pods with it.
		if caller.User.GetName() != user.KubeScheduler {
			http.Error(w, "only "+user.KubeScheduler+" may call", http.StatusForbidden)
			return
		}
		e := r.leader(w)
		if e == nil {
			return
		}
		var args Args
		var result Result
		if err = json.NewDecoder(http.MaxBytesReader(w, request.Body, maxRequestBytes)).Decode(&args); err == nil {
			result, err = answer(e, request.Context(), args)
		}
		if err != nil {
			http.Error(w, err.Error(), http.StatusBadRequest)
			return
		}
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(result) // the scheduler has gone, and will ask again
	})
}
