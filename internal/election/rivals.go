package election

import (
	"crypto/rand"
	"net/http"
	"sync"
	"time"

	utilnet "k8s.io/apimachinery/pkg/util/net"
	"k8s.io/client-go/tools/cache"
)

// ownHeader marks the requests of the process itself.
const ownHeader = "X-Master-Process"

// Rivals finds out whether anyone else wants the Leases that this process holds. Every
// candidate polls its Lease, so an API server that sees every request sees every candidate.
// A missed candidate takes over later than usual, but never too early.
type Rivals struct {
	seesAll func() bool
	token   string

	mu   sync.Mutex
	held map[*contest]struct{}
}

// contest is the interest of others in a Lease during one term.
type contest struct {
	lease cache.ObjectName
	// lastSeen is guarded by the mu of Rivals.
	lastSeen time.Time
	// seen receives a value when lastSeen changes.
	seen chan struct{}
}

// NewRivals returns a tracker. seesAll reports whether Note is told of every request to the cluster.
func NewRivals(seesAll func() bool) *Rivals {
	return &Rivals{seesAll: seesAll, token: rand.Text(), held: map[*contest]struct{}{}}
}

// MarkOwn is a rest.Config's WrapTransport, for clients that are no rivals.
func (r *Rivals) MarkOwn(next http.RoundTripper) http.RoundTripper {
	return ownTransport{r.token, next}
}

type ownTransport struct {
	token string
	next  http.RoundTripper
}

func (t ownTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	request = utilnet.CloneRequest(request)
	request.Header.Set(ownHeader, t.token)
	return t.next.RoundTrip(request)
}

// WrappedRoundTripper lets client-go reach the transport beneath.
func (t ownTransport) WrappedRoundTripper() http.RoundTripper { return t.next }

// Note records a request for a Lease. An empty name stands for every Lease in the namespace.
func (r *Rivals) Note(request *http.Request, lease cache.ObjectName) {
	if request.Header.Get(ownHeader) == r.token {
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	for c := range r.held {
		if c.lease.Namespace == lease.Namespace && (lease.Name == "" || c.lease.Name == lease.Name) {
			c.lastSeen = time.Now()
			select {
			case c.seen <- struct{}{}:
			default:
			}
		}
	}
}

// follow records the requests for a Lease until stop is called.
func (r *Rivals) follow(lease cache.ObjectName) (c *contest, stop func()) {
	c = &contest{lease: lease, lastSeen: time.Now(), seen: make(chan struct{}, 1)}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.held[c] = struct{}{}
	return c, func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		delete(r.held, c)
	}
}

// absentFor reports whether nobody else has asked for the Lease for that long.
func (r *Rivals) absentFor(c *contest, duration time.Duration) bool {
	r.mu.Lock()
	lastSeen := c.lastSeen
	// A request that lastSeen covers must not also cut the next pause short.
	select {
	case <-c.seen:
	default:
	}
	r.mu.Unlock()
	return time.Since(lastSeen) >= duration && r.seesAll()
}
