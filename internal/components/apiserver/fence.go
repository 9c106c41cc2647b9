package apiserver

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"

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

// termFence refuses writes that are stamped with a superseded term. The client-side
// fence cannot stop a request that has already been sent.
type termFence struct{ leases cache.SharedIndexInformer }

func newTermFence(self kubernetes.Interface) *termFence {
	return &termFence{coordinationinformers.NewFilteredLeaseInformer(self, metav1.NamespaceAll, 0, nil, func(list *metav1.ListOptions) {
		list.FieldSelector = fields.OneTermNotEqualSelector("metadata.namespace", corev1.NamespaceNodeLease).String()
	})}
}

func (f *termFence) run(ctx context.Context) error {
	f.leases.RunWithContext(ctx)
	return nil
}

// install puts the fence innermost in the handler chain, so that the check follows any
// wait in a priority queue and a refusal is audited.
func (f *termFence) install(cfg *server.Config) {
	outer := cfg.BuildHandlerChainFunc
	cfg.BuildHandlerChainFunc = func(api http.Handler, cfg *server.Config) http.Handler {
		return outer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
			if err := f.admit(request); err != nil {
				responsewriters.ErrorNegotiated(err, cfg.Serializer, schema.GroupVersion{Version: "v1"}, w, request)
				return
			}
			api.ServeHTTP(w, request)
		}), cfg)
	}
}

func (f *termFence) admit(request *http.Request) error {
	if !election.IsWrite(request.Method) {
		return nil
	}
	stamps := election.ParseStamps(request.UserAgent())
	if len(stamps) == 0 {
		return nil
	}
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

// recheckedBody calls check at EOF, and fails the read if check fails.
type recheckedBody struct {
	io.ReadCloser
	check func() error
}

func (b *recheckedBody) Read(buffer []byte) (int, error) {
	n, err := b.ReadCloser.Read(buffer)
	if errors.Is(err, io.EOF) {
		if refusal := b.check(); refusal != nil {
			return 0, refusal
		}
	}
	return n, err
}
