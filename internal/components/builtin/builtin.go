// Package builtin is the part of the component contract that only master's own
// components use. It is internal so that it can change from release to release.
package builtin

import (
	"context"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"

	"github.com/master/master/pkg/config"
)

// Plan extends a component.Plan. Every field is optional.
type Plan struct {
	// Run takes the place of component.Plan.Run, and gets a wider Attempt.
	Run func(ctx context.Context, attempt Attempt) error
	// AdditionalLeases are those that the component may take besides its own. A
	// split unit is granted them in advance.
	AdditionalLeases []cache.ObjectName
	// ConfigureUnit adds to a split unit's configuration what the component gets
	// in other ways while it runs in the master.
	ConfigureUnit func(unit *config.Config, master Master)
	// Stock describes the upstream program that can take the component's place.
	Stock func(StockRequest) (Stock, error)
}

// Attempt has the methods of component.Attempt, and more.
type Attempt interface {
	ClientConfig() *rest.Config
	Lead(ctx context.Context, work func(ctx context.Context, ready func()) error) error

	// Waiting reports that the component waits for something that is not its
	// fault, and Starting reports that the wait is over.
	Waiting(detail string)
	Starting()
	// Impaired reports that it does part of its work, and says what is missing.
	Impaired(detail string)
	// AdditionalLease returns another Lease, with the timings of the component's own.
	AdditionalLease(name cache.ObjectName) AdditionalLease
}

// AdditionalLease is a Lease that a leader takes during its own term.
type AdditionalLease interface {
	// ClientConfig is for clients that can write only while both Leases are held.
	ClientConfig() *rest.Config
	// Hold waits for the Lease and runs work for one term. It returns what ended
	// the term; the caller decides whether that fails the attempt.
	Hold(ctx context.Context, work func(context.Context) error) error
}
