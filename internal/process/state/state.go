// Package state holds the state that the subpackages of process share.
package state

import (
	"log/slog"
	"sync/atomic"

	"k8s.io/client-go/rest"

	"github.com/master/master/internal/components/apiserver"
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

	spec atomic.Pointer[wiring.Spec]
}

// Spec returns what the process should run now. A reload replaces it.
func (s *State) Spec() *wiring.Spec { return s.spec.Load() }

// SetSpec replaces what the process should run.
func (s *State) SetSpec(spec *wiring.Spec) { s.spec.Store(spec) }

// Statuses returns the components' statuses in start order.
func (s *State) Statuses() []supervisor.Status {
	statuses, _ := s.Supervisor.Statuses()
	return statuses
}

// APIServes reports whether the API server is ready, or the process runs none.
func APIServes(statuses []supervisor.Status) bool {
	api, found := supervisor.Find(statuses, apiserver.Name)
	return !found || api.State.Ready()
}
