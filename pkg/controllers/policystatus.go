package controllers

import (
	"context"
	"fmt"
	"sync"

	"k8s.io/client-go/tools/cache"
	"k8s.io/kubernetes/cmd/kube-controller-manager/app"
)

// buildOnFirstPolicy stands in for the controller that checks the types in ValidatingAdmissionPolicies,
// until the cluster has a policy. That controller holds the OpenAPI schemas of all types, which
// are a tenth of an idle heap.
func buildOnFirstPolicy(_ context.Context, shared app.ControllerContext, descriptor *app.ControllerDescriptor) (app.Controller, error) {
	if !shared.IsControllerEnabled(descriptor) {
		return nil, nil
	}
	needed := make(chan struct{})
	notify := sync.OnceFunc(func() { close(needed) })
	policies := shared.InformerFactory.Admissionregistration().V1().ValidatingAdmissionPolicies().Informer()
	_, err := policies.AddEventHandler(cache.ResourceEventHandlerFuncs{AddFunc: func(any) { notify() }})
	return addedController{descriptor.Name(), func(ctx context.Context) error {
		select {
		case <-ctx.Done():
			return nil
		case <-needed:
		}
		built, err := buildOne(ctx, shared, descriptor)
		if err != nil {
			return fmt.Errorf("building it: %w", err)
		}
		built.Run(ctx)
		return nil
	}}, err
}
