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
	// Run replaces component.Plan.Run, and gets an Attempt with more methods.
	Run func(ctx context.Context, attempt Attempt) error
	// AdditionalLeases are the Leases that the component may take besides its own.
	// `master split` grants the component's unit access to them in advance.
	AdditionalLeases []cache.ObjectName
	// ConfigureUnit copies into a split unit's configuration the settings that the
	// component otherwise gets from the master's process.
	ConfigureUnit func(unit *config.Config, master Master)
	// Stock describes the upstream program that can take the component's place.
	Stock func(StockRequest) (Stock, error)
}

// Attempt has the methods of component.Attempt, and more.
type Attempt interface {
	ClientConfig() *rest.Config
	Lead(ctx context.Context, work func(ctx context.Context, ready func()) error) error

	// WaitingForPeer reports that the component waits for a change in another
	// process's configuration, and Starting reports that the wait is over.
	WaitingForPeer(detail string)
	Starting()
	// Impaired reports that the component does only part of its work. detail says what is missing.
	Impaired(detail string)
	// AdditionalLease returns another Lease, with the timings of the component's own.
	AdditionalLease(name cache.ObjectName) AdditionalLease
}

// AdditionalLease is a Lease that a leader takes during its own term.
type AdditionalLease interface {
	// ClientConfig is for clients that can write only while both Leases are held.
	ClientConfig() *rest.Config
	// Hold waits for the Lease and runs work for one term. It returns the reason that
	// the term ended, and the caller decides whether that fails the attempt.
	Hold(ctx context.Context, work func(context.Context) error) error
}
