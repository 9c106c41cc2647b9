package rebalancer

import (
	"fmt"
	"maps"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/tools/record"
)

// outcome is the decision about a pod that has a reason to move.
type outcome string

const (
	evicted      outcome = "evicted"
	wouldEvict   outcome = "dry_run"
	noRoom       outcome = "no_room"
	belowMargin  outcome = "below_margin"
	protected    outcome = "protected"
	extender     outcome = "extender"
	settling     outcome = "settling"
	queued       outcome = "queued"
	backingOff   outcome = "backoff"
	ownerUnready outcome = "owner_unready"
	limit        outcome = "limit"
	budget       outcome = "budget"
	failed       outcome = "error"
)

// trigger is what caused a pass.
type trigger string

const (
	triggerNode     trigger = "node"
	triggerInterval trigger = "interval"
	triggerLimit    trigger = "limit"
	triggerFollowUp trigger = "follow_up"
)

var (
	passes = promauto.NewCounterVec(prometheus.CounterOpts{
		Name: "master_rebalancer_passes_total", Help: "Passes over the pods, by what caused them.",
	}, []string{"trigger"})
	decisions = promauto.NewCounterVec(prometheus.CounterOpts{
		Name: "master_rebalancer_decisions_total", Help: "Decisions about pods that would rather be elsewhere, by outcome.",
	}, []string{"outcome"})
	finishedMoves = promauto.NewCounterVec(prometheus.CounterOpts{
		Name: "master_rebalancer_moves_total", Help: "Evictions that were followed to their end, by whether they helped.",
	}, []string{"helped"})
)

// report explains decisions in metrics and events.
type report struct {
	events record.EventRecorder
	// lastEvent summarizes each pod's last event, so that the same event is not recorded again.
	lastEvent map[types.UID]string
}

func newReport(events record.EventRecorder) *report {
	// The series start at zero, so that the first eviction shows as an increase.
	decisions.WithLabelValues(string(evicted))
	finishedMoves.WithLabelValues("false")
	return &report{events, map[types.UID]string{}}
}

func (r *report) keepOnly(pods []*corev1.Pod) {
	living := sets.New[types.UID]()
	for _, pod := range pods {
		living.Insert(pod.UID)
	}
	maps.DeleteFunc(r.lastEvent, func(pod types.UID, _ string) bool { return !living.Has(pod) })
}

// decided reports a decision. result is empty for a pod that has no reason to move.
func (r *report) decided(pod *corev1.Pod, result outcome, target, detail string) {
	if result == "" {
		delete(r.lastEvent, pod.UID)
		return
	}
	decisions.WithLabelValues(string(result)).Inc()
	summary := detail
	if result == belowMargin || result == wouldEvict {
		summary = string(result) + target // their details have scores, which drift
	}
	if r.lastEvent[pod.UID] == summary {
		return
	}
	r.lastEvent[pod.UID] = summary
	switch {
	case result == evicted:
		r.events.Eventf(pod, corev1.EventTypeNormal, "Rebalancing", "Evicted from %s, for %s: %s", pod.Spec.NodeName, target, detail)
	case result == wouldEvict:
		r.events.Eventf(pod, corev1.EventTypeNormal, "WouldRebalance", "Dry run: would evict from %s, for %s: %s", pod.Spec.NodeName, target, detail)
	case target != "":
		r.events.Eventf(pod, corev1.EventTypeNormal, "NotRebalanced", "Not moved to %s: %s", target, detail)
	default:
		r.events.Eventf(pod, corev1.EventTypeNormal, "NotRebalanced", "Not moved: %s", detail)
	}
}

// cancelled reports a move that has no outcome, because no replacement is due.
func (r *report) cancelled(pod *corev1.Pod, why string) {
	r.events.Event(pod, corev1.EventTypeNormal, "RebalanceCancelled", "No replacement is expected: "+why)
}

func (r *report) moved(pod *corev1.Pod, helped bool, message string) {
	finishedMoves.WithLabelValues(fmt.Sprint(helped)).Inc()
	if helped {
		r.events.Event(pod, corev1.EventTypeNormal, "Rebalanced", message)
	} else {
		r.events.Event(pod, corev1.EventTypeWarning, "RebalanceFailed", message)
	}
}
