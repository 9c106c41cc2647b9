package draft

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/validation"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	utilnet "k8s.io/apimachinery/pkg/util/net"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/util/retry"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/utils/ptr"

	"github.com/master/master/pkg/scheduler/prebind"
)

var patchBackoff = wait.Backoff{Steps: 5, Duration: 50 * time.Millisecond, Factor: 2, Jitter: 0.2}

// Applier is the default applier.
type Applier struct {
	Client kubernetes.Interface
	// AnnotatesBinding reports whether the pod's binder will send BindingAnnotations.
	AnnotatesBinding func(*corev1.Pod) bool
	// BindingLabelKeys are the labels that go with those annotations. Other labels go
	// in the patch, because an API server may drop a Binding's labels.
	BindingLabelKeys []string
}

// Name implements fwk.Plugin.
func (*Applier) Name() string { return prebind.DefaultApplier }

// ApplyEdits implements prebind.Applier.
func (a *Applier) ApplyEdits(ctx context.Context, state fwk.CycleState, original, draft *corev1.Pod, _ string) *fwk.Status {
	// The API server copies a Binding's annotations unchecked, and a pod with a
	// bad one could never be updated again.
	if errs := validation.ValidateAnnotations(draft.Annotations, field.NewPath("metadata", "annotations")); len(errs) > 0 {
		return fwk.AsStatus(errs.ToAggregate())
	}
	if a.AnnotatesBinding(original) {
		var edits bindingEdits
		rest := *draft
		edits.annotations, rest.Annotations = takeAdded(original.Annotations, draft.Annotations, func(string) bool { return true })
		edits.labels, rest.Labels = takeAdded(original.Labels, draft.Labels, func(key string) bool { return slices.Contains(a.BindingLabelKeys, key) })
		state.Write(prebind.DefaultApplier, edits)
		draft = &rest
	}
	return fwk.AsStatus(a.patch(ctx, original, draft))
}

// takeAdded splits after into the wanted entries that before lacks, and the rest.
func takeAdded(before, after map[string]string, wanted func(key string) bool) (added, rest map[string]string) {
	added, rest = map[string]string{}, maps.Clone(after)
	for key, value := range after {
		if _, had := before[key]; !had && wanted(key) {
			added[key] = value
			delete(rest, key)
		}
	}
	return added, rest
}

func (a *Applier) patch(ctx context.Context, original, draft *corev1.Pod) error {
	from, err := toDocument(original)
	if err != nil {
		return err
	}
	to, err := toDocument(draft)
	if err != nil {
		return err
	}
	changes := diff(nil, from, to)
	if len(changes) == 0 {
		return nil
	}
	repeat := false
	err = retry.OnError(patchBackoff, isTransient, func() error {
		patch, err := guardedPatch(original.UID, from, changes, repeat)
		if err != nil {
			return err
		}
		repeat = true
		_, err = a.Client.CoreV1().Pods(original.Namespace).Patch(ctx, original.Name, types.JSONPatchType, patch, metav1.PatchOptions{})
		return err
	})
	// A failed JSON Patch "test" operation returns Invalid with no causes.
	status, ok := errors.AsType[*apierrors.StatusError](err)
	if ok && apierrors.IsInvalid(err) && len(ptr.Deref(status.ErrStatus.Details, metav1.StatusDetails{}).Causes) == 0 {
		return fmt.Errorf("the pod was changed or replaced meanwhile, so the edits were not saved: %w", err)
	}
	return err
}

func isTransient(err error) bool {
	return apierrors.IsInternalError(err) || apierrors.IsServiceUnavailable(err) || apierrors.IsTooManyRequests(err) ||
		apierrors.IsServerTimeout(err) || apierrors.IsTimeout(err) ||
		utilnet.IsConnectionRefused(err) || utilnet.IsProbableEOF(err) || utilnet.IsHTTP2ConnectionLost(err)
}
