package tunnel

import (
	"sync"

	utilnet "k8s.io/apimachinery/pkg/util/net"

	"github.com/master/master/internal/kube/egress"
)

// agents holds the authenticated agents of one server, and points the API server's route
// at the server while there are any.
type agents struct {
	route *egress.Route
	dial  utilnet.DialFunc

	mu sync.Mutex
	// streams counts each agent's streams. An agent has a second one for a moment when
	// it finds that it has reached the same server again.
	streams map[string]int
}

func newAgents(route *egress.Route, dial utilnet.DialFunc) *agents {
	route.UseDirect(egress.ErrNoAgent)
	return &agents{route: route, dial: dial, streams: map[string]int{}}
}

func (a *agents) has(id string) bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.streams[id] > 0
}

func (a *agents) add(id string) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if len(a.streams) == 0 {
		a.route.UseTunnel(a.dial)
	}
	a.streams[id]++
}

func (a *agents) remove(id string) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.streams[id]--; a.streams[id] == 0 {
		delete(a.streams, id)
	}
	if len(a.streams) == 0 {
		a.route.UseDirect(egress.ErrNoAgent)
	}
}
