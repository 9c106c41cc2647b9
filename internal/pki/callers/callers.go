// Package callers keeps track of the certificates with which clients call the API server. A
// rotation learns from it which CA each kubelet uses, and ends the requests of a dropped CA.
package callers

import (
	"context"
	"crypto/x509"
	"maps"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"k8s.io/apiserver/pkg/endpoints/request"
)

// NodePrefix precedes the node's name in the user name of a kubelet.
const NodePrefix = "system:node:"

// memory is how long a kubelet's certificate is remembered. A kubelet renews its Lease every
// 10 s, and one that has moved to another master may have another certificate by now.
const memory = time.Minute

// Tracker outlives the attempts of the API server. Its zero value is ready for use.
type Tracker struct {
	mu       sync.Mutex
	kubelets map[string]sighting
	// sweepDue is when kubelets is next cleared of the nodes that have gone.
	sweepDue time.Time
	streams  map[*stream]struct{}
	reload   func(context.Context) error
}

type sighting struct {
	cert *x509.Certificate
	at   time.Time
}

// stream is a request that has no deadline, such as a watch.
type stream struct {
	cert   *x509.Certificate
	cancel context.CancelFunc
}

// Filter returns a filter for requests that have been authenticated.
func (t *Tracker) Filter(longRunning request.LongRunningRequestCheck) func(http.ResponseWriter, *http.Request, http.Handler) {
	return func(w http.ResponseWriter, call *http.Request, next http.Handler) {
		if call.TLS == nil || len(call.TLS.PeerCertificates) == 0 {
			next.ServeHTTP(w, call)
			return
		}
		cert := call.TLS.PeerCertificates[0]
		if node, isNode := strings.CutPrefix(cert.Subject.CommonName, NodePrefix); isNode {
			if user, found := request.UserFrom(call.Context()); found && user.GetName() == cert.Subject.CommonName {
				t.noteKubelet(node, cert)
			}
		}
		if info, found := request.RequestInfoFrom(call.Context()); found && longRunning(call, info) {
			ctx, cancel := context.WithCancel(call.Context())
			defer t.add(&stream{cert, cancel})()
			call = call.WithContext(ctx)
		}
		next.ServeHTTP(w, call)
	}
}

func (t *Tracker) noteKubelet(node string, cert *x509.Certificate) {
	t.mu.Lock()
	defer t.mu.Unlock()
	now := time.Now()
	if t.kubelets == nil {
		t.kubelets = map[string]sighting{}
	}
	t.kubelets[node] = sighting{cert, now}
	if now.After(t.sweepDue) {
		t.sweepDue = now.Add(memory)
		maps.DeleteFunc(t.kubelets, func(_ string, seen sighting) bool { return now.Sub(seen.at) > memory })
	}
}

func (t *Tracker) add(s *stream) (remove func()) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.streams == nil {
		t.streams = map[*stream]struct{}{}
	}
	t.streams[s] = struct{}{}
	return func() {
		s.cancel()
		t.mu.Lock()
		defer t.mu.Unlock()
		delete(t.streams, s)
	}
}

// Kubelets names the nodes that have lately called with a certificate from a CA.
func (t *Tracker) Kubelets(ca *x509.Certificate) []string {
	t.mu.Lock()
	kubelets := maps.Clone(t.kubelets)
	t.mu.Unlock()
	maps.DeleteFunc(kubelets, func(_ string, seen sighting) bool {
		return time.Since(seen.at) > memory || seen.cert.CheckSignatureFrom(ca) != nil
	})
	return slices.Sorted(maps.Keys(kubelets))
}

// Cancel cancels the open streams of the certificates from some CAs, and counts them. Upstream
// authenticates a request only when it begins.
func (t *Tracker) Cancel(cas []*x509.Certificate) (open int) {
	t.mu.Lock()
	streams := slices.Collect(maps.Keys(t.streams))
	t.mu.Unlock()
	for _, s := range streams {
		if slices.ContainsFunc(cas, func(ca *x509.Certificate) bool { return slices.Equal(s.cert.RawIssuer, ca.RawSubject) }) {
			s.cancel()
			open++
		}
	}
	return open
}

// OnReload sets how the running API server reads its CA files again. It is nil if none runs.
func (t *Tracker) OnReload(reload func(context.Context) error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.reload = reload
}

// ReloadCAs returns once the API server authenticates callers by what its CA files hold now.
func (t *Tracker) ReloadCAs(ctx context.Context) error {
	t.mu.Lock()
	reload := t.reload
	t.mu.Unlock()
	if reload == nil {
		return nil
	}
	return reload(ctx)
}
