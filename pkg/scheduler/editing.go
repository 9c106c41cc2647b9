package scheduler

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	fwk "k8s.io/kube-scheduler/framework"
	schedulerapi "k8s.io/kubernetes/pkg/scheduler/apis/config"
	"k8s.io/kubernetes/pkg/scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/names"
	frameworkruntime "k8s.io/kubernetes/pkg/scheduler/framework/runtime"
	"k8s.io/kubernetes/pkg/scheduler/profile"
	"k8s.io/kubernetes/pkg/scheduler/util"
	"sigs.k8s.io/yaml"

	"github.com/master/master/internal/scheduling/draft"
	"github.com/master/master/internal/scheduling/gpu/hami"
	"github.com/master/master/pkg/scheduler/prebind"
)

// addedPlugins holds, by profile, the plugins that upstream built from our
// registry. Its framework has no way to ask for them.
type addedPlugins map[string][]fwk.Plugin

// recording returns a registry whose plugins are noted as they are built.
func (a addedPlugins) recording(registry frameworkruntime.Registry) frameworkruntime.Registry {
	// This placeholder lets a profile name the default applier. newPipeline builds the
	// one that runs.
	recording := frameworkruntime.Registry{prebind.DefaultApplier: func(context.Context, runtime.Object, fwk.Handle) (fwk.Plugin, error) {
		return &draft.Applier{}, nil
	}}
	for name, factory := range registry {
		recording[name] = func(ctx context.Context, args runtime.Object, handle fwk.Handle) (fwk.Plugin, error) {
			plugin, err := factory(ctx, args, handle)
			if err == nil {
				a[handle.ProfileName()] = append(a[handle.ProfileName()], plugin)
			}
			return plugin, err
		}
	}
	return recording
}

// enableEditing makes each profile that has editors run them.
func (a addedPlugins) enableEditing(profiles profile.Map, settings []schedulerapi.KubeSchedulerProfile) error {
	for _, configured := range settings {
		name := configured.SchedulerName
		pipeline, err := newPipeline(profiles[name], configured, a[name])
		if err != nil {
			return fmt.Errorf("profile %q: %w", name, err)
		}
		if len(pipeline.Editors) > 0 {
			profiles[name] = editingFramework{profiles[name], pipeline}
		}
	}
	return nil
}

func newPipeline(built framework.Framework, configured schedulerapi.KubeSchedulerProfile, added []fwk.Plugin) (draft.Pipeline, error) {
	plugins := configured.Plugins
	slices.SortFunc(added, func(a, b fwk.Plugin) int {
		return cmp.Or(position(plugins.MultiPoint.Enabled, a.Name())-position(plugins.MultiPoint.Enabled, b.Name()), cmp.Compare(a.Name(), b.Name()))
	})
	standard, err := newDefaultApplier(built, configured.PluginConfig)
	if err != nil {
		return draft.Pipeline{}, err
	}
	if position(plugins.MultiPoint.Enabled, prebind.DefaultApplier) >= 0 {
		added = append(added, standard)
	}
	var pipeline draft.Pipeline
	for _, plugin := range added {
		if editor, ok := plugin.(prebind.Editor); ok {
			pipeline.Editors = append(pipeline.Editors, editor)
		}
		if applier, ok := plugin.(prebind.Applier); ok {
			if pipeline.Applier != nil {
				return pipeline, fmt.Errorf("%s and %s both apply edits; enable one", pipeline.Applier.Name(), applier.Name())
			}
			pipeline.Applier = applier
		}
	}
	if pipeline.Applier != nil || len(pipeline.Editors) == 0 {
		return pipeline, nil
	}
	if position(slices.Concat(plugins.MultiPoint.Disabled, plugins.PreBind.Disabled), prebind.DefaultApplier) >= 0 || position(plugins.MultiPoint.Disabled, "*") >= 0 {
		return pipeline, fmt.Errorf("%s edits pods and nothing would apply the edits; enable %s or another applier under multiPoint",
			pipeline.Editors[0].Name(), prebind.DefaultApplier)
	}
	pipeline.Applier = standard
	return pipeline, nil
}

func position(plugins []schedulerapi.Plugin, name string) int {
	return slices.IndexFunc(plugins, func(plugin schedulerapi.Plugin) bool { return plugin.Name == name })
}

func newDefaultApplier(built framework.Framework, configs []schedulerapi.PluginConfig) (*draft.Applier, error) {
	args := struct {
		AnnotateBinding bool `json:"annotateBinding"`
	}{true}
	for _, config := range configs {
		if raw, ok := config.Args.(*runtime.Unknown); ok && config.Name == prebind.DefaultApplier {
			if err := yaml.UnmarshalStrict(raw.Raw, &args); err != nil {
				return nil, fmt.Errorf("the args of %s, which has only annotateBinding: %w", config.Name, err)
			}
		}
	}
	// Master sends the Binding itself only in place of the default binder. Any other
	// binder must still be called, and would not send the annotations.
	ours := args.AnnotateBinding && built.ListPlugins().Bind.Enabled[0].Name == names.DefaultBinder
	return &draft.Applier{Client: built.ClientSet(), BindingLabelKeys: []string{hami.AssignedNode}, AnnotatesBinding: func(pod *corev1.Pod) bool {
		return ours && !slices.ContainsFunc(built.Extenders(), func(e fwk.Extender) bool { return e.IsBinder() && e.IsInterested(pod) })
	}}, nil
}

// editingFramework runs a pipeline between PreBind and Bind. As PreBind plugins,
// editors would cost a write to the pod's status, and a profile could put the
// applier ahead of them.
type editingFramework struct {
	framework.Framework
	pipeline draft.Pipeline
}

func (e editingFramework) RunPreBindPlugins(ctx context.Context, state fwk.CycleState, pod *corev1.Pod, node string) *fwk.Status {
	if status := e.Framework.RunPreBindPlugins(ctx, state, pod, node); !status.IsSuccess() {
		return status
	}
	return e.pipeline.Run(ctx, state, pod, node)
}

func (e editingFramework) RunBindPlugins(ctx context.Context, state fwk.CycleState, pod *corev1.Pod, node string) *fwk.Status {
	if annotations, labels := draft.BindingAnnotations(state), draft.BindingLabels(state); len(annotations)+len(labels) > 0 {
		binding := draft.Binding(pod, node, annotations)
		binding.Labels = labels
		return fwk.AsStatus(util.BindPod(ctx, e.ClientSet(), binding))
	}
	return e.Framework.RunBindPlugins(ctx, state, pod, node)
}
