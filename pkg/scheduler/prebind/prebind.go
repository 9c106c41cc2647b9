// Package prebind lets scheduler plugins change a pod before it is bound
// without an API write for each plugin.
//
// Once every PreBind plugin has succeeded, the pod is copied, each [Editor] of
// its profile edits that one draft, and the profile's [Applier] sends the
// combined change:
//
//	Reserve → Permit → PreBind → EditPod, for each Editor → ApplyEdits → Bind
//
// Register either kind in start.Options.SchedulerPlugins, and enable it under a
// profile's multiPoint. An error or a panic in one fails that pod alone: it is
// unreserved and scheduled again.
package prebind

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	fwk "k8s.io/kube-scheduler/framework"
)

// Editor is a scheduler plugin that changes a pod just before it is bound.
type Editor interface {
	fwk.Plugin
	// EditPod changes the metadata or the spec of draft, as far as the API allows for
	// an existing pod. It must not retain draft. Editors run one at a time, in the
	// order of multiPoint, and see earlier editors' changes. Changing a value that
	// another editor has set is an error, but appending to the same list is not.
	//
	// EditPod is called concurrently for different pods, and again each time that a
	// pod is retried.
	EditPod(ctx context.Context, state fwk.CycleState, draft *corev1.Pod, nodeName string) *fwk.Status
}

// Applier is a scheduler plugin that saves the editors' changes. An applier that a
// profile enables replaces [DefaultApplier].
type Applier interface {
	fwk.Plugin
	// ApplyEdits is called only if draft differs from original, and must change
	// neither. Both have spec.nodeName set, which the stored pod has not.
	ApplyEdits(ctx context.Context, state fwk.CycleState, original, draft *corev1.Pod, nodeName string) *fwk.Status
}

// DefaultApplier names the applier of each profile that has an editor and no
// other applier. It puts added annotations on the Binding, where they cost no
// write and bypass pod admission, and all other edits in one patch. With
//
//	pluginConfig: [{name: DraftApplier, args: {annotateBinding: false}}]
//
// the annotations go in the patch too. The label hami.io/vgpu-node of a pod that
// shares a GPU goes where the annotations go.
const DefaultApplier = "DraftApplier"
