package main

import (
	"cmp"
	"context"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	corelisters "k8s.io/client-go/listers/core/v1"
	fwk "k8s.io/kube-scheduler/framework"
	frameworkruntime "k8s.io/kubernetes/pkg/scheduler/framework/runtime"

	"github.com/master/master/pkg/scheduler/prebind"
)

func placeKey(place string) string { return "example.com/" + strings.ToLower(place) }

// placePlugin tells a pod one thing about where it runs, by copying a label of its node.
type placePlugin struct {
	place string
	nodes corelisters.NodeLister
	args  struct {
		// Label is the pod label to set. If it is empty, the plugin sets an annotation.
		Label string `json:"label"`
	}
}

var _ prebind.Editor = &placePlugin{}

func newPlacePlugin(place string) frameworkruntime.PluginFactory {
	return func(_ context.Context, args runtime.Object, handle fwk.Handle) (fwk.Plugin, error) {
		plugin := &placePlugin{place: place, nodes: handle.SharedInformerFactory().Core().V1().Nodes().Lister()}
		return plugin, frameworkruntime.DecodeInto(args, &plugin.args)
	}
}

func (p *placePlugin) Name() string { return p.place }

func (p *placePlugin) EditPod(_ context.Context, _ fwk.CycleState, draft *corev1.Pod, nodeName string) *fwk.Status {
	node, err := p.nodes.Get(nodeName)
	if err != nil {
		return fwk.AsStatus(err)
	}
	value := cmp.Or(node.Labels[placeKey(p.place)], "unknown")
	if p.args.Label != "" {
		metav1.SetMetaDataLabel(&draft.ObjectMeta, p.args.Label, value)
	} else {
		metav1.SetMetaDataAnnotation(&draft.ObjectMeta, placeKey(p.place), value)
	}
	return nil
}
