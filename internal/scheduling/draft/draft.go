// Package draft implements package prebind: it runs a profile's editors on one
// copy of a pod, and holds the default applier.
package draft

import (
	"context"
	"fmt"
	"runtime/debug"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/klog/v2"
	fwk "k8s.io/kube-scheduler/framework"

	"github.com/master/master/pkg/scheduler/prebind"
)

// Pipeline is the editors of one profile, and their applier.
type Pipeline struct {
	Editors []prebind.Editor
	Applier prebind.Applier
}

// Run runs the editors on a copy of the pod, and calls the applier if they changed it.
func (p Pipeline) Run(ctx context.Context, state fwk.CycleState, pod *corev1.Pod, node string) *fwk.Status {
	before, err := toDocument(pod)
	if err != nil {
		return fwk.AsStatus(err)
	}
	draft, authors := pod.DeepCopy(), authors{}
	for _, editor := range p.Editors {
		if status := call(ctx, editor, func() *fwk.Status { return editor.EditPod(ctx, state, draft, node) }); status != nil {
			return status
		}
		after, err := toDocument(draft)
		if err == nil {
			err = authors.record(editor.Name(), diff(nil, before, after))
		}
		if err != nil {
			return fwk.AsStatus(err)
		}
		before = after
	}
	if len(authors) == 0 {
		return nil
	}
	return call(ctx, p.Applier, func() *fwk.Status { return p.Applier.ApplyEdits(ctx, state, pod, draft, node) })
}

// authors holds, for each field that was changed, the plugin that did it.
type authors map[string]string

func (a authors) record(plugin string, changes []change) error {
	for _, c := range changes {
		field := c.field()
		if c.path[0] != "metadata" && c.path[0] != "spec" {
			// The API server would silently drop this change.
			return fmt.Errorf("plugin %q changed %s; only the metadata and the spec can be edited", plugin, field)
		}
		if other, set := a[field]; set && !c.appends() {
			return fmt.Errorf("plugins %q and %q set %s differently; have only one of them set it", other, plugin, field)
		}
		a[field] = plugin
	}
	return nil
}

// call returns nil if the plugin succeeds or skips, and otherwise a status that names it.
func call(ctx context.Context, plugin fwk.Plugin, run func() *fwk.Status) (status *fwk.Status) {
	defer func() {
		if value := recover(); value != nil {
			err := fmt.Errorf("plugin %q panicked: %v", plugin.Name(), value)
			klog.FromContext(ctx).Error(err, "Failing this pod", "stack", string(debug.Stack()))
			status = fwk.AsStatus(err)
		}
	}()
	switch status = run(); {
	case status.IsSuccess() || status.IsSkip():
		return nil
	case status.IsRejected():
		return status.WithPlugin(plugin.Name())
	default:
		return fwk.AsStatus(fmt.Errorf("running plugin %q: %s", plugin.Name(), status.Message()))
	}
}
