package apiserver

import (
	"context"
	"fmt"
	"maps"
	"path"
	"strings"
	"sync"
	"time"

	"k8s.io/apiserver/pkg/admission"
	"k8s.io/client-go/kubernetes"
)

const (
	// failureLifetime is how long a failure is shown if no write repeats or disproves it.
	failureLifetime = 2 * time.Minute
	// failureCheckInterval is how often the status is brought up to date while there are failures.
	failureCheckInterval = time.Second
	// maxFailedKinds bounds the memory of one rule.
	maxFailedKinds = 100
)

// writeKind stands for the writes that a plugin is likely to treat alike.
type writeKind struct {
	plugin, user, resource, namespace string
	operation                         admission.Operation
}

func kindOf(plugin string, write admission.Attributes) writeKind {
	return writeKind{
		plugin: plugin, user: write.GetUserInfo().GetName(), operation: write.GetOperation(), namespace: write.GetNamespace(),
		resource: path.Join(write.GetResource().GroupResource().String(), write.GetSubresource()),
	}
}

// failure is what a rule has done.
type failure struct {
	at time.Time
	// latest describes the most recent write that failed, and why.
	latest string
	// kinds are the writes that have failed. The failure is over once one of them passes.
	kinds map[writeKind]bool
}

// admissionFailures holds the webhooks and policies that are failing the components' writes.
type admissionFailures struct {
	added chan struct{}

	mu     sync.Mutex
	byRule map[admissionRule]failure
}

func newAdmissionFailures() *admissionFailures {
	return &admissionFailures{added: make(chan struct{}, 1), byRule: map[admissionRule]failure{}}
}

// note records the outcome of one write. found has the cause of each rule's failure.
// A refused write clears no rule, because a refusal names only the first of them.
func (f *admissionFailures) note(kind writeKind, found map[admissionRule]string, admitted bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if admitted {
		maps.DeleteFunc(f.byRule, func(c admissionRule, known failure) bool { return known.kinds[kind] && found[c] == "" })
	}
	for c, cause := range found {
		kinds := f.byRule[c].kinds
		if kinds == nil || len(kinds) >= maxFailedKinds {
			kinds = map[writeKind]bool{}
		}
		kinds[kind] = true
		latest := fmt.Sprintf("it is failing the components' writes, last when %s tried to %s %s: %.300s", kind.user, strings.ToLower(string(kind.operation)), kind.resource, cause)
		f.byRule[c] = failure{at: time.Now(), latest: latest, kinds: kinds}
		select {
		case f.added <- struct{}{}:
		default:
		}
	}
}

// current drops the failures that have expired, and returns the descriptions of the rest.
func (f *admissionFailures) current(now time.Time) map[admissionRule]string {
	f.mu.Lock()
	defer f.mu.Unlock()
	maps.DeleteFunc(f.byRule, func(_ admissionRule, known failure) bool { return now.Sub(known.at) > failureLifetime })
	descriptions := map[admissionRule]string{}
	for c, known := range f.byRule {
		descriptions[c] = known.latest
	}
	return descriptions
}

func (f *admissionFailures) forget(c admissionRule) {
	f.mu.Lock()
	defer f.mu.Unlock()
	delete(f.byRule, c)
}

// reporter returns a task that keeps report up to date, and clears its subjects when it ends.
func (f *admissionFailures) reporter(self kubernetes.Interface, report func(subject string, err error)) func(context.Context) error {
	return func(ctx context.Context) error {
		var shown map[admissionRule]string
		defer func() {
			for c := range shown {
				report(c.String(), nil)
			}
		}()
		for {
			// It sleeps while nothing fails, and paces itself while something does.
			added, due := f.added, (<-chan time.Time)(nil)
			if len(shown) > 0 {
				added, due = nil, time.After(failureCheckInterval)
			}
			select {
			case <-ctx.Done():
				return nil
			case <-added:
			case <-due:
			}
			failing := f.show(ctx, self, report)
			for c := range shown {
				if failing[c] == "" {
					report(c.String(), nil)
				}
			}
			shown = failing
		}
	}
}

// show reports and returns the failures whose rule is still installed.
func (f *admissionFailures) show(ctx context.Context, self kubernetes.Interface, report func(subject string, err error)) map[admissionRule]string {
	failing := f.current(time.Now())
	for c, description := range failing {
		switch object, err := c.locate(ctx, self.AdmissionregistrationV1()); {
		case err != nil: // the next check tries again
		case object == "":
			f.forget(c)
			delete(failing, c)
		default:
			report(c.String(), fmt.Errorf("%s\nrepair it, have it spare the control plane's writes, or remove it with `master kubectl delete %s`", description, object))
		}
	}
	return failing
}
