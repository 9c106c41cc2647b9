package election

import (
	"context"
	"errors"
	"strconv"
	"sync"

	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
)

// store holds one Lease by the API server's rules, for tests on a simulated clock.
type store struct {
	mu       sync.Mutex
	lease    *coordinationv1.Lease
	version  int
	watchers []*watch.RaceFreeFakeWatcher
}

func (s *store) holder() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.lease == nil {
		return ""
	}
	return holderOf(s.lease)
}

// edit changes the Lease as another program would. A nil result deletes it.
func (s *store) edit(change func(*coordinationv1.Lease) *coordinationv1.Lease) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.put(change(s.lease.DeepCopy()))
}

func (s *store) put(lease *coordinationv1.Lease) {
	s.version++
	if s.lease = lease.DeepCopy(); lease != nil {
		s.lease.ResourceVersion = strconv.Itoa(s.version)
	}
	for _, watcher := range s.watchers {
		if len(watcher.ResultChan()) == 0 {
			watcher.Modify(s.lease.DeepCopy())
		}
	}
}

// link is one elector's connection to a store.
type link struct {
	*store
	// These are guarded by the store's mu.
	cut         bool
	noWatch     bool
	loseAnswers int
}

func (l *link) set(change func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	change()
}

func (l *link) call(ctx context.Context, operation func() error) (*coordinationv1.Lease, error) {
	l.mu.Lock()
	if l.cut {
		l.mu.Unlock()
		<-ctx.Done()
		return nil, ctx.Err()
	}
	defer l.mu.Unlock()
	before := l.version
	if err := operation(); err != nil {
		return nil, err
	}
	if l.version != before && l.loseAnswers > 0 {
		l.loseAnswers--
		return nil, errors.New("connection reset")
	}
	if l.lease == nil {
		return nil, apierrors.NewNotFound(coordinationv1.Resource("leases"), "lock")
	}
	return l.lease.DeepCopy(), nil
}

func (l *link) Get(ctx context.Context, _ string, _ metav1.GetOptions) (*coordinationv1.Lease, error) {
	return l.call(ctx, func() error { return nil })
}

func (l *link) Create(ctx context.Context, lease *coordinationv1.Lease, _ metav1.CreateOptions) (*coordinationv1.Lease, error) {
	return l.call(ctx, func() error {
		if l.lease != nil {
			return apierrors.NewAlreadyExists(coordinationv1.Resource("leases"), lease.Name)
		}
		l.put(lease)
		return nil
	})
}

func (l *link) Update(ctx context.Context, lease *coordinationv1.Lease, _ metav1.UpdateOptions) (*coordinationv1.Lease, error) {
	return l.call(ctx, func() error {
		if l.lease != nil && l.lease.ResourceVersion != lease.ResourceVersion {
			return apierrors.NewConflict(coordinationv1.Resource("leases"), lease.Name, errors.New("modified"))
		} else if l.lease != nil {
			l.put(lease)
		}
		return nil
	})
}

func (l *link) Watch(context.Context, metav1.ListOptions) (watch.Interface, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.noWatch {
		return nil, errors.New("forbidden")
	}
	watcher := watch.NewRaceFreeFake()
	l.watchers = append(l.watchers, watcher)
	return watcher, nil
}
