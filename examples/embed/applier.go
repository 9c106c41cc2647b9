package main

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	fwk "k8s.io/kube-scheduler/framework"

	"github.com/master/master/pkg/scheduler/prebind"
)

const previewName = "Preview"

// preview takes the default applier's place in a profile that enables it. It
// saves nothing, and shows the edits in an event.
type preview struct{ handle fwk.Handle }

var _ prebind.Applier = preview{}

func newPreview(_ context.Context, _ runtime.Object, handle fwk.Handle) (fwk.Plugin, error) {
	return preview{handle}, nil
}

func (preview) Name() string { return previewName }

func (p preview) ApplyEdits(_ context.Context, _ fwk.CycleState, original, draft *corev1.Pod, _ string) *fwk.Status {
	p.handle.EventRecorder().Eventf(original, nil, corev1.EventTypeNormal, "Previewed", "Editing",
		"Would have the labels %v and the annotations %v", draft.Labels, draft.Annotations)
	return nil
}
