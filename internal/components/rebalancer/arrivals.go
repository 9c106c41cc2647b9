package rebalancer

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/tools/cache"
)

// arrivals tracks the nodes that have become available or changed their labels or
// taints, and have not settled yet. A node stays here until it has triggered a
// round, so a change during a pass is not lost. A term begins with every node
// here, which covers the changes made while there was no leader.
type arrivals struct {
	cluster    cluster
	settleTime time.Duration

	mu    sync.Mutex
	seen  map[string]*corev1.Node
	since map[string]time.Time
}

func watchArrivals(ctx context.Context, cluster cluster, settleTime time.Duration) (*arrivals, error) {
	a := &arrivals{cluster: cluster, settleTime: settleTime, seen: map[string]*corev1.Node{}, since: map[string]time.Time{}}
	handler, err := cluster.nodes.Informer().AddEventHandler(cache.ResourceEventHandlerFuncs{
		AddFunc: a.note, UpdateFunc: func(_, node any) { a.note(node) }, DeleteFunc: a.forget,
	})
	if err == nil {
		cache.WaitFor(ctx, "", handler.HasSyncedChecker())
	}
	return a, err
}

func (a *arrivals) note(object any) {
	node := object.(*corev1.Node)
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.hasChanged(node) {
		a.since[node.Name] = time.Now()
	}
	a.seen[node.Name] = node
}

func (a *arrivals) forget(object any) {
	name, _ := cache.DeletionHandlingMetaNamespaceKeyFunc(object) // a node has a name
	a.mu.Lock()
	defer a.mu.Unlock()
	delete(a.seen, name)
	delete(a.since, name)
}

// hasChanged reports whether a node has changed in a way that affects scheduling. The
// caller must hold mu.
func (a *arrivals) hasChanged(node *corev1.Node) bool {
	before := a.seen[node.Name]
	return before == nil || isAvailable(before) != isAvailable(node) || !maps.Equal(before.Labels, node.Labels) ||
		!slices.EqualFunc(before.Spec.Taints, node.Spec.Taints, func(a, b corev1.Taint) bool { return a.ToString() == b.ToString() })
}

// takeSettled removes the nodes that have settled, and reports whether there were any.
func (a *arrivals) takeSettled(ctx context.Context) (found bool) {
	a.mu.Lock()
	defer a.mu.Unlock()
	for name, since := range a.since {
		if node := a.seen[name]; time.Since(since) >= a.settleTime && isAvailable(node) && a.cluster.daemonsReady(ctx, node) {
			delete(a.since, name)
			found = true
		}
	}
	return found
}

// hasJustChanged reports whether a node changed within settleTime. Unlike
// isSettling it ignores unready DaemonSets, which do not justify keeping a pod on
// the node.
func (a *arrivals) hasJustChanged(name string) bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	node, err := a.cluster.nodes.Lister().Get(name)
	return err != nil || a.hasChanged(node) || time.Since(a.since[name]) < a.settleTime
}

// isSettling reports whether a node has yet to settle. It also checks the
// informer's cache, because a pass reads the cache and event handlers lag behind
// it.
func (a *arrivals) isSettling(name string) bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	node, err := a.cluster.nodes.Lister().Get(name)
	_, arrived := a.since[name]
	return err != nil || arrived || a.hasChanged(node)
}
