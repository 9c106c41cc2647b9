package apiserver

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"sync"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apiserver/pkg/endpoints/handlers/responsewriters"
	"k8s.io/apiserver/pkg/server"
	coordinationinformers "k8s.io/client-go/informers/coordination/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"

	"github.com/master/master/internal/election"
)

// termFence refuses writes that are stamped with a superseded term, and cancels those that
// it has already admitted. The client-side fence cannot stop a request that has been sent.
type termFence struct {
	leases cache.SharedIndexInformer

	mu       sync.Mutex
	admitted map[*stampedWrite]struct{}
}

type stampedWrite struct {
	stamps []election.Stamp
	cancel context.CancelFunc
}

func newTermFence(self kubernetes.Interface) *termFence {
	leases := coordinationinformers.NewFilteredLeaseInformer(self, metav1.NamespaceAll, 0, nil, func(list *metav1.ListOptions) {
		list.FieldSelector = fields.OneTermNotEqualSelector("metadata.namespace", corev1.NamespaceNodeLease).String()
	})
	return &termFence{leases: leases, admitted: map[*stampedWrite]struct{}{}}
}

func (f *termFence) run(ctx context.Context) error {
	if _, err := f.leases.AddEventHandler(cache.ResourceEventHandlerFuncs{
		AddFunc:    func(any) { f.cancelSuperseded() },
		UpdateFunc: func(_, _ any) { f.cancelSuperseded() },
	}); err != nil {
		return err
	}
	f.leases.RunWithContext(ctx)
	return nil
}

// cancelSuperseded has the same effect on a write as its client hanging up: a call to a
// webhook ends, and nothing more is sent to etcd.
func (f *termFence) cancelSuperseded() {
	f.mu.Lock()
	defer f.mu.Unlock()
	for write := range f.admitted {
		if f.check(write.stamps) != nil {
			write.cancel()
		}
	}
}

// track returns a context that ends when one of the terms is superseded, or done is called.
func (f *termFence) track(ctx context.Context, stamps []election.Stamp) (tracked context.Context, done func()) {
	ctx, cancel := context.WithCancel(ctx)
	write := &stampedWrite{stamps, cancel}
	f.mu.Lock()
	defer f.mu.Unlock()
	f.admitted[write] = struct{}{}
	return ctx, func() {
		cancel()
		f.mu.Lock()
		defer f.mu.Unlock()
		delete(f.admitted, write)
	}
}

// install adds the fence as an inner filter, so that the check follows any wait in a priority
// queue and a refusal is audited.
func (f *termFence) install(cfg *server.Config) {
	addInnerFilter(cfg, func(w http.ResponseWriter, request *http.Request, next http.Handler) {
		stamps := election.ParseStamps(request.UserAgent())
		if !election.IsWrite(request.Method) || len(stamps) == 0 {
			next.ServeHTTP(w, request)
			return
		}
		// Tracking begins before the check, so that no change of holder falls between the two.
		ctx, done := f.track(request.Context(), stamps)
		defer done()
		if err := f.admit(request, stamps); err != nil {
			responsewriters.ErrorNegotiated(err, cfg.Serializer, schema.GroupVersion{Version: "v1"}, w, request)
			return
		}
		next.ServeHTTP(w, request.WithContext(ctx))
	})
}

func (f *termFence) admit(request *http.Request, stamps []election.Stamp) error {
	select {
	case <-f.leases.HasSyncedChecker().Done():
	case <-request.Context().Done():
		return apierrors.NewServiceUnavailable("the API server has not read the Leases yet")
	}
	// Check again at the end of the body, which a paused sender may deliver long after the headers.
	request.Body = &recheckedBody{request.Body, func() error { return f.check(stamps) }}
	return f.check(stamps)
}

func (f *termFence) check(stamps []election.Stamp) error {
	for _, stamp := range stamps {
		cached, _, _ := f.leases.GetStore().GetByKey(stamp.Namespace + "/" + stamp.Lease)
		if lease, ok := cached.(*coordinationv1.Lease); ok && stamp.SupersededBy(lease) {
			return apierrors.NewForbidden(schema.GroupResource{}, "",
				fmt.Errorf("the term of %s on the Lease %s/%s is over", stamp.Holder, stamp.Namespace, stamp.Lease))
		}
	}
	return nil
}

// recheckedBody calls check when the body ends or breaks off, and fails the read if check fails.
type recheckedBody struct {
	io.ReadCloser
	check func() error
}

func (b *recheckedBody) Read(buffer []byte) (int, error) {
	n, err := b.ReadCloser.Read(buffer)
	if err != nil {
		if refusal := b.check(); refusal != nil {
			return 0, refusal
		}
	}
	return n, err
}
