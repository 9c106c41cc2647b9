package main

import (
	"context"
	"errors"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	fwk "k8s.io/kube-scheduler/framework"
)

const pluginName = "Faulty"

// plugin has a place for a fault in its factory, in the scheduling cycle and in
// the binding cycle. It has a goroutine, so that a plugin that is not closed shows as a leak.
type plugin struct{ closed chan struct{} }

func newPlugin(ctx context.Context, _ runtime.Object, handle fwk.Handle) (fwk.Plugin, error) {
	if err := errors.Join(strike("factory"), strike("factory-of-"+handle.ProfileName()), stall(ctx, "slow-factory")); err != nil {
		return nil, err
	}
	p := plugin{make(chan struct{})}
	go func() { <-p.closed }()
	return p, nil
}

func (p plugin) Close() error {
	close(p.closed)
	return nil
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
