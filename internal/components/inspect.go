package components

import (
	"context"
	"crypto/sha256"
	"fmt"
	"time"

	"github.com/master/master/internal/files/userfile"
	"github.com/master/master/internal/upstream/exits"
)

// The methods in this file run a component's code outside an attempt, where no
// supervisor would contain a panic, a fatal error or a hang.

const (
	configureTimeout = 30 * time.Second
	verifyTimeout    = time.Minute
	probeTimeout     = 5 * time.Second
)

// invalidRevision is the revision of a component that cannot be configured.
const invalidRevision = "invalid"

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

// Revision returns the revision that an attempt would report if it began now.
func (c Component) Revision(ctx context.Context) string {
	plan, err := c.TryConfigure(ctx)
	if err != nil {
		return invalidRevision
	}
	return revision(plan, readFiles(plan))
}

// readFiles returns, by path, those of a plan's files that can be read.
func readFiles(plan Plan) map[string][]byte {
	files := map[string][]byte{}
	for _, path := range plan.Files {
		if content, err := userfile.ReadInput(path); err == nil {
			files[path] = content
		}
	}
	return files
}

// revision changes when a setting or the content of a file changes, and not when
// a setting only moves to another line.
func revision(plan Plan, files map[string][]byte) string {
	digest := sha256.New()
	for _, arg := range plan.Settings {
		fmt.Fprintf(digest, "%q", arg)
	}
	for _, path := range plan.Files {
		fmt.Fprintf(digest, "%x,", sha256.Sum256(files[path]))
	}
	return fmt.Sprintf("%x", digest.Sum(nil))
}
