package events

import (
	"context"
	"errors"
	"log/slog"
	"net/http"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/wait"
	coreclient "k8s.io/client-go/kubernetes/typed/core/v1"
)

const (
	retryPeriod  = time.Second
	writeTimeout = 30 * time.Second
)

// retryingSink retries during an outage, so that failures of the API server or etcd are
// reported too. client-go's sink would give up after two minutes, or immediately on an
// error from the server.
type retryingSink struct {
	ctx    context.Context
	events coreclient.EventInterface
	log    *slog.Logger
}

func (s retryingSink) Create(event *corev1.Event) (*corev1.Event, error) {
	return s.write(func(ctx context.Context) (*corev1.Event, error) {
		return s.events.CreateWithEventNamespaceWithContext(ctx, event)
	})
}

func (s retryingSink) Update(event *corev1.Event) (*corev1.Event, error) {
	return s.write(func(ctx context.Context) (*corev1.Event, error) {
		return s.events.UpdateWithEventNamespaceWithContext(ctx, event)
	})
}

func (s retryingSink) Patch(event *corev1.Event, patch []byte) (*corev1.Event, error) {
	return s.write(func(ctx context.Context) (*corev1.Event, error) {
		return s.events.PatchWithEventNamespaceWithContext(ctx, event, patch)
	})
}

func (s retryingSink) write(request func(context.Context) (*corev1.Event, error)) (written *corev1.Event, err error) {
	_ = wait.PollUntilContextCancel(s.ctx, retryPeriod, true, func(ctx context.Context) (bool, error) {
		ctx, cancel := context.WithTimeout(ctx, writeTimeout)
		defer cancel()
		written, err = request(ctx)
		refusal, answered := errors.AsType[*apierrors.StatusError](err)
		return err == nil || answered && refusal.Status().Code < http.StatusInternalServerError, nil
	})
	if apierrors.IsForbidden(err) {
		s.log.Warn("Cannot write Events about components", "err", err.Error())
	}
	return written, err
}
