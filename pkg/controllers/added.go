package controllers

import (
	"context"
	"fmt"

	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/rest"

	"github.com/master/master/pkg/component"
)

// Controller is a controller of an embedding program. It shares the informers of
// upstream's controllers, and runs and fails with them.
//
// It runs under the main Lease, or under the Lease of the group that names it.
// The flag --controllers can turn it off, as it can any other controller.
type Controller struct {
	// Name is a DNS label that no upstream controller has.
	Name string
	// Rules are what its clients may do. They are granted to the user that all
	// added controllers act as, system:kube-controller-manager, who can already
	// list and watch everything.
	Rules []rbacv1.PolicyRule
	// New is called at the start of each term, before the informers start, so it
	// is the place to ask for informers and add event handlers.
	//
	// The function that it returns must work until ctx ends, and wait for the
	// goroutines that it starts. If that function returns sooner or panics, the
	// whole component is restarted. If another controller cannot be built, the function
	// is called with a context that has already ended, so that it can clean up.
	New func(ctx context.Context, shared Context) (run func(ctx context.Context) error, err error)
}

// Context is what a [Controller] gets for one term.
type Context struct {
	// ClientConfig is for clients that can write only during the term. A derived
	// configuration must keep its WrapTransport.
	ClientConfig *rest.Config
	// Informers are shared with upstream's controllers, so their objects must not
	// be changed. Master starts and stops them. Their objects have no managedFields.
	Informers informers.SharedInformerFactory
}

// addedController adapts a Controller to the form that upstream runs.
type addedController struct {
	name string
	run  func(context.Context) error
}

func (c addedController) Name() string { return c.name }

func (c addedController) Run(ctx context.Context) {
	// Parallel fails the attempt with the controller's own error.
	_ = component.Parallel(ctx, func(ctx context.Context) error {
		if err := c.run(ctx); err != nil {
			return fmt.Errorf("%s: %w", c.name, err)
		}
		return nil
	})
}
