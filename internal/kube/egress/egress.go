// Package egress is the API server's route to nodes, pods and Services in a process that
// runs the tunnel. The route outlives the attempts of both components, so each can
// restart without the other.
package egress

import (
	"context"
	"errors"
	"fmt"
	"net"
	"sync"
	"time"

	utilnet "k8s.io/apimachinery/pkg/util/net"
)

// AgentName names the built-in add-on of the tunnel's agent, and its DaemonSet and
// ServiceAccount in kube-system.
const AgentName = "konnectivity-agent"

// These are the reasons for dialling directly.
var (
	ErrDown    = errors.New("it is not running")
	ErrNoAgent = errors.New("no agent is connected")
)

// directDialer has the timings of upstream's.
var directDialer = net.Dialer{Timeout: 30 * time.Second, KeepAlive: 30 * time.Second}

// Route dials through the tunnel while that has an agent, and directly otherwise.
type Route struct {
	direct utilnet.DialFunc

	mu      sync.Mutex
	current path
	// whyDirect is nil while the current path is the tunnel.
	whyDirect error
}

// path is one way to dial, for as long as it is the current one.
type path struct {
	dial     utilnet.DialFunc
	replaced context.Context
	replace  context.CancelFunc
}

func newPath(dial utilnet.DialFunc) path {
	replaced, replace := context.WithCancel(context.Background())
	return path{dial, replaced, replace}
}

// NewRoute returns a route that dials directly.
func NewRoute() *Route { return newRoute(directDialer.DialContext) }

func newRoute(direct utilnet.DialFunc) *Route {
	return &Route{direct: direct, current: newPath(direct), whyDirect: ErrDown}
}

// UseTunnel sends new connections through dial. Open connections stay as they are,
// because closing them would end working sessions of `kubectl exec`.
func (r *Route) UseTunnel(dial utilnet.DialFunc) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.current.replace()
	r.current, r.whyDirect = newPath(dial), nil
}

// UseDirect has new connections dialled directly, for the given reason.
func (r *Route) UseDirect(reason error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.whyDirect == nil {
		r.current.replace()
		r.current = newPath(r.direct)
	}
	r.whyDirect = reason
}

// Problem says why connections are dialled directly. It is nil if they use the tunnel.
func (r *Route) Problem() error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.whyDirect == nil {
		return nil
	}
	return fmt.Errorf("%w, so the API server dials nodes, pods and Services directly", r.whyDirect)
}

// Dial connects to an address. If the path changes meanwhile, it starts again on the new
// one, because a dial with no route, or to an agent that has gone, would only time out.
func (r *Route) Dial(ctx context.Context, network, address string) (net.Conn, error) {
	for {
		r.mu.Lock()
		current := r.current
		r.mu.Unlock()
		conn, err := current.try(ctx, network, address)
		if err == nil || ctx.Err() != nil || current.replaced.Err() == nil {
			return conn, err
		}
	}
}

func (p path) try(ctx context.Context, network, address string) (net.Conn, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(p.replaced, cancel)()
	return p.dial(ctx, network, address)
}
