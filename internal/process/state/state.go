// Package state holds the state that the subpackages of process share.
package state

import (
	"log/slog"
	"net/http"
	"strings"
	"sync/atomic"

	"k8s.io/client-go/rest"

	"github.com/master/master/internal/components/apiserver"
	"github.com/master/master/internal/kube/egress"
	"github.com/master/master/internal/pki/callers"
	"github.com/master/master/internal/supervisor"
	"github.com/master/master/internal/telemetry/problems"
	"github.com/master/master/internal/wiring"
)

// State is the shared state of one running process.
type State struct {
	Log        *slog.Logger
	Problems   *problems.List
	Supervisor *supervisor.Supervisor
	// Cluster is the process's own access to the API server, or nil if it has
	// none. It is set once the data directory has been claimed.
	Cluster *rest.Config
	// Egress is the API server's route to nodes, and Callers knows who calls the API server.
	Egress  *egress.Route
	Callers callers.Tracker

	spec atomic.Pointer[wiring.Spec]
}

// Spec returns what the process should run now. A reload replaces it.
func (s *State) Spec() *wiring.Spec { return s.spec.Load() }

// SetSpec replaces what the process should run.
func (s *State) SetSpec(spec *wiring.Spec) { s.spec.Store(spec) }

// SetCluster sets Cluster. In a process with the cluster's keys, its clients follow the API
// server when a reload moves that to a split unit or back.
func (s *State) SetCluster(cluster *rest.Config) {
	if s.Cluster = cluster; s.Spec().HasKeys() {
		cluster.Wrap(func(next http.RoundTripper) http.RoundTripper { return currentServer{s, next} })
	}
}

type currentServer struct {
	state *State
	next  http.RoundTripper
}

func (c currentServer) RoundTrip(request *http.Request) (*http.Response, error) {
	if host := strings.TrimPrefix(c.state.Spec().ServerURL(), "https://"); host != request.URL.Host {
		request = request.Clone(request.Context())
		request.URL.Host, request.Host = host, host
	}
	return c.next.RoundTrip(request)
}

// Statuses returns the components' statuses in start order.
func (s *State) Statuses() []supervisor.Status {
	statuses, _ := s.Supervisor.Statuses()
	return statuses
}

// AllSplit reports whether every component runs in a split unit. In any other process, an
// empty list of statuses means that the components have yet to start.
func (s *State) AllSplit() bool { return len(s.Spec().Components) == 0 }

// APIServes reports whether the API server is ready, or the process runs none.
func APIServes(statuses []supervisor.Status) bool {
	api, found := supervisor.Find(statuses, apiserver.Name)
	return !found || api.State.Ready()
}
