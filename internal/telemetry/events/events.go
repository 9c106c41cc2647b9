// Package events reports changes of leader, and failures, as Kubernetes Events.
package events

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"strings"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes/scheme"
	coreclient "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/tools/record"
	"k8s.io/klog/v2"

	"github.com/master/master/internal/supervisor"
	"github.com/master/master/pkg/config"
)

const (
	// maxPending bounds the Events that wait for the API server. Later ones are dropped.
	maxPending = 256
	// maxMessage is the API's limit for the note of an Event.
	maxMessage = 1024
)

// Reporter turns the supervisor's events into Events.
type Reporter struct {
	pending chan report
	// leading holds the term of each component that leads. Only Observe uses it.
	leading map[string]supervisor.Lease
}

type report struct {
	about                 *corev1.ObjectReference
	kind, reason, message string
}

// NewReporter returns a reporter that holds its Events until Run.
func NewReporter() *Reporter {
	return &Reporter{pending: make(chan report, maxPending), leading: map[string]supervisor.Lease{}}
}

// Observe receives the supervisor's events, one at a time, and does not block.
func (r *Reporter) Observe(event supervisor.Event) {
	status := event.Status
	term, led := r.leading[status.Name]
	switch leads := status.State == supervisor.Running && status.Lease != nil && status.Lease.Holder != ""; {
	case leads && !led:
		r.leading[status.Name] = *status.Lease
		// The reason and message match those of client-go's elector, which tools look for.
		r.add(subject(status.Name, status.Lease), corev1.EventTypeNormal, "LeaderElection", status.Lease.Holder+" became leader")
	case led && !leads:
		delete(r.leading, status.Name)
		r.add(subject(status.Name, &term), corev1.EventTypeNormal, "LeaderElection", term.Holder+" stopped leading")
	}
	if event.Failure != nil {
		r.add(subject(status.Name, status.Lease), corev1.EventTypeWarning, "ComponentFailed",
			fmt.Sprintf("%s failed (%s) and will be retried: %s", status.Name, status.LastReason, status.LastError))
	}
}

// subject returns the object that an Event is about. It prefers the component's Lease,
// because a split-out component may write Events only in that namespace.
func subject(component string, lease *supervisor.Lease) *corev1.ObjectReference {
	if lease == nil {
		return &corev1.ObjectReference{APIVersion: config.APIVersion, Kind: "Component", Namespace: metav1.NamespaceSystem, Name: component}
	}
	return &corev1.ObjectReference{APIVersion: "coordination.k8s.io/v1", Kind: "Lease", Namespace: lease.Namespace, Name: lease.Name}
}

func (r *Reporter) add(about *corev1.ObjectReference, kind, reason, message string) {
	select {
	case r.pending <- report{about, kind, reason, strings.ToValidUTF8(message[:min(len(message), maxMessage)], "")}:
	default:
	}
}

// Run writes the Events until ctx ends.
func (r *Reporter) Run(ctx context.Context, client coreclient.EventsGetter, log *slog.Logger) error {
	// The sink logs what matters; the broadcaster would log each Event whole.
	broadcaster := record.NewBroadcaster(record.WithContext(klog.NewContext(ctx, logr.Discard())),
		record.WithCorrelatorOptions(record.CorrelatorOptions{
			// With the reason in the key, a run of failures cannot crowd out a change of leader.
			SpamKeyFunc: func(event *corev1.Event) string {
				return event.InvolvedObject.Namespace + "/" + event.InvolvedObject.Name + "/" + event.Reason
			},
		}))
	defer broadcaster.Shutdown()
	broadcaster.StartRecordingToSink(retryingSink{ctx, client.Events(metav1.NamespaceAll), log})
	host, _ := os.Hostname() // an Event needs none
	recorder := broadcaster.NewRecorder(scheme.Scheme, corev1.EventSource{Component: "master", Host: host}).WithLogger(logr.Discard())
	for {
		select {
		case <-ctx.Done():
			return nil
		case next := <-r.pending:
			recorder.Event(next.about, next.kind, next.reason, next.message)
		}
	}
}
