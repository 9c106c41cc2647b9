package main

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	fwk "k8s.io/kube-scheduler/framework"
)

const pluginName = "Faulty"

// plugin has a place for a fault in its factory, in the scheduling cycle and in
// the binding cycle.
type plugin struct{}

func newPlugin(context.Context, runtime.Object, fwk.Handle) (fwk.Plugin, error) {
	return plugin{}, strike("factory")
}

func (plugin) Name() string { return pluginName }

func (plugin) Filter(context.Context, fwk.CycleState, *corev1.Pod, fwk.NodeInfo) *fwk.Status {
	return fwk.AsStatus(strike("filter"))
}

func (plugin) Bind(context.Context, fwk.CycleState, *corev1.Pod, string) *fwk.Status {
	if err := strike("bind"); err != nil {
		return fwk.AsStatus(err)
	}
	return fwk.NewStatus(fwk.Skip)
}
