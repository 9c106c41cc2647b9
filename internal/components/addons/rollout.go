package addons

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/rest"

	"github.com/master/master/internal/kube/objects"
)

const (
	fieldManager = "master-addons"
	// applyTimeout is above the 30 s that a webhook may take.
	applyTimeout = 40 * time.Second
	// definitionTimeout is how long one pass waits for new CRDs to be served.
	definitionTimeout = 6 * time.Second
)

// quotedValue matches the part of an API error that quotes the object's content.
var quotedValue = regexp.MustCompile(`(?s)(,? got |: Invalid value|: Unsupported value).*`)

// rollout is the progress of applying one source.
type rollout struct {
	source
	client  *objects.Client
	pending []manifest
	applied []Entry
	tried   bool
}

func newRollout(s source, config *rest.Config) (*rollout, error) {
	client, err := objects.NewClient(config)
	return &rollout{source: s, client: client, pending: s.manifests}, err
}

// apply tries each pending manifest, and returns why some are pending still.
func (r *rollout) apply(ctx context.Context) (failures []error) {
	var deadline time.Time
	pending := r.pending
	r.pending = nil
	for _, m := range pending {
		ref := objects.RefTo(m.object)
		live, err := r.applyOne(ctx, m)
		for !r.tried && errors.Is(err, objects.ErrUnknownKind) && r.defines(ref.GroupKind()) {
			if deadline.IsZero() {
				deadline = time.Now().Add(definitionTimeout)
			} else if time.Now().After(deadline) {
				break
			}
			time.Sleep(50 * time.Millisecond)
			live, err = r.applyOne(ctx, m)
		}
		if err == nil {
			r.applied = append(r.applied, newEntry(live))
			continue
		}
		if ref.Kind == "Secret" {
			err = errors.New(quotedValue.ReplaceAllString(err.Error(), " (the value is not shown)"))
		}
		r.pending, failures = append(r.pending, m), append(failures, fmt.Errorf("%s: %s: %w", m.origin, ref, err))
	}
	r.tried = true
	return failures
}

func (r *rollout) applyOne(ctx context.Context, m manifest) (*unstructured.Unstructured, error) {
	ctx, cancel := context.WithTimeout(ctx, applyTimeout)
	defer cancel()
	if isLocalClass(m) {
		return applyLocalClass(ctx, r.client, m.object)
	}
	return r.client.Apply(ctx, m.object, fieldManager)
}

func newEntry(live *unstructured.Unstructured) Entry {
	_, hasStatus := live.Object["status"]
	_, expires, _ := unstructured.NestedInt64(live.Object, "spec", "ttlSecondsAfterFinished")
	// A custom resource has a generation from the start, and a status only later.
	return Entry{Ref: objects.RefTo(live), UID: live.GetUID(), Awaited: hasStatus || live.GetGeneration() > 0, Expires: expires}
}
