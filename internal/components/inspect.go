package components

import (
	"context"
	"time"

	"github.com/master/master/internal/upstream/exits"
)

// The methods in this file run a component's code outside an attempt, where no
// supervisor would contain a panic, a fatal error or a hang.

const (
	configureTimeout = 30 * time.Second
	verifyTimeout    = time.Minute
	probeTimeout     = 5 * time.Second
)

// TryConfigure is Configure for any caller other than an attempt.
func (c Component) TryConfigure(ctx context.Context) (Plan, error) {
	return exits.Call(ctx, c.Name, configureTimeout, func(context.Context) (Plan, error) { return c.Configure() })
}

func (c Component) verify(ctx context.Context) error {
	plan, err := c.TryConfigure(ctx)
	if err != nil || plan.Verify == nil {
		return err
	}
	_, err = exits.Call(ctx, c.Name, verifyTimeout, func(ctx context.Context) (struct{}, error) { return struct{}{}, plan.Verify(ctx) })
	return err
}

// Probe runs the plan's Probe, if it has one.
func (c Component) Probe(ctx context.Context, host Host) error {
	plan, err := c.TryConfigure(ctx)
	if err != nil || plan.Probe == nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	return plan.Probe(ctx, host)
}
