package rotation

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/master/master/internal/pki"
)

const (
	// turnTimeout is how long one master may take to apply a record.
	turnTimeout  = time.Minute
	pollInterval = 250 * time.Millisecond
	// apiTimeout is how long a request is retried, as while an API server restarts.
	apiTimeout = 20 * time.Second
)

// command is one run of Do.
type command struct {
	*Rotator
	Request
	current pki.Rotation
	peers   Peers
	// announced is set if the Secret held the current record when the command began.
	announced bool
	// reports are those of the masters that have applied the current record, and this one's is first.
	reports   []report
	obstacles []string
}

func (c *command) object(obstacles ...string) {
	for _, obstacle := range obstacles {
		if !slices.Contains(c.obstacles, obstacle) {
			c.obstacles = append(c.obstacles, obstacle)
		}
	}
}

func (c *command) blocked() bool { return len(c.obstacles) > 0 && !c.Force }

// tolerate turns a failure to work with the peers into an obstacle, if the command is forced.
func (c *command) tolerate(what string, err error) error {
	switch {
	case err == nil:
		return nil
	case c.Force && !errors.Is(err, context.Canceled):
		c.object(fmt.Sprintf("cannot %s: %v", what, err))
		return nil
	}
	return fmt.Errorf("cannot %s: %w", what, err)
}

// catchUp finds the peers, and applies any record that one of them has announced.
func (c *command) catchUp(ctx context.Context) (err error) {
	if c.current, err = c.Store.Rotation(c.Authority); err != nil {
		return err
	}
	if c.peers, err = c.Process.Peers(ctx); err != nil {
		c.peers.Open = true
		return c.tolerate("list the other masters", err)
	} else if !c.peers.exist() {
		return nil
	}
	board, err := c.readBoard(ctx)
	if err != nil {
		return c.tolerate("read what the other masters have announced", err)
	}
	newer, err := c.newerRecord(board, c.Authority, c.current)
	if err != nil {
		return c.tolerate("follow the other masters", err)
	}
	if newer != nil {
		c.current = *newer
		err = c.apply(ctx, c.Authority, c.current)
	}
	entry, found := board.announcement(c.Authority)
	c.announced = found && entry.Generation == c.current.Generation
	return err
}

// advance makes next the record of every master.
func (c *command) advance(ctx context.Context, next pki.Rotation) error {
	announced := false
	if c.peers.exist() {
		running := slices.DeleteFunc(slices.Clone(c.peers.Names), func(name string) bool { return slices.Contains(c.peers.Down, name) })
		err := c.announce(ctx, c.Authority, next, slices.Concat(c.Process.Names()[:1], running), c.Force)
		announced = err == nil
		if err := c.tolerate("tell the other masters", err); err != nil {
			return err
		}
	}
	return c.applyAndAwait(ctx, next, announced)
}

func (c *command) applyAndAwait(ctx context.Context, record pki.Rotation, announced bool) error {
	if err := c.apply(ctx, c.Authority, record); err != nil {
		return err
	}
	c.current = record
	own := c.newReport(c.Authority, record, c.peers, c.publish(ctx, c.Authority, record))
	c.reports = []report{own}
	if announced {
		if err := c.tolerate("report to the other masters", c.writeReport(ctx, c.Authority, own)); err != nil {
			return err
		}
		if err := c.await(ctx, own); err != nil {
			return err
		}
	}
	for _, report := range c.reports {
		c.object(report.Obstacles...)
	}
	return ctx.Err()
}

// await collects the reports of the peers. Each peer that stays silent is an obstacle.
func (c *command) await(ctx context.Context, own report) error {
	silent := c.peers.Names
	timeout := turnTimeout * time.Duration(1+len(c.peers.Names)-len(c.peers.Down))
	err := wait.PollUntilContextTimeout(ctx, pollInterval, timeout, true, func(ctx context.Context) (bool, error) {
		board, err := c.readBoard(ctx)
		if err != nil {
			return false, nil // a peer's restart may have cost etcd its quorum for a moment
		}
		if entry, _ := board.announcement(c.Authority); entry.Generation > own.Generation {
			return false, errSuperseded
		}
		others := slices.DeleteFunc(board.reports(c.Authority, own.Generation), func(other report) bool { return other.Names[0] == own.Names[0] })
		c.reports = append([]report{own}, others...)
		silent = unconfirmed(c.peers, c.reports)
		return !slices.ContainsFunc(silent, func(name string) bool { return !slices.Contains(c.peers.Down, name) }), nil
	})
	if errors.Is(err, errSuperseded) {
		return err
	}
	for _, name := range silent {
		c.object(name + " has not taken up the change; start it, or remove it from the cluster")
	}
	return nil
}

// apply puts a record in force in this process.
func (r *Rotator) apply(ctx context.Context, authority pki.Authority, record pki.Rotation) error {
	before := r.enforced[authority]
	if before.Generation == record.Generation && before.Phase == record.Phase {
		return nil
	}
	if err := r.Process.Enforce(ctx, authority, before, record); err != nil {
		return err
	}
	if before.Phase != record.Phase {
		r.Log.Info("The rotation of a CA has entered a phase", "authority", authority.Name(), "phase", string(record.Phase))
	}
	r.enforced[authority] = record
	return nil
}

// retry calls the API server until it succeeds, for at most apiTimeout.
func retry(ctx context.Context, call func(context.Context) error) error {
	var last error
	err := wait.PollUntilContextTimeout(ctx, pollInterval, apiTimeout, true, func(ctx context.Context) (bool, error) {
		err := call(ctx)
		if last == nil || ctx.Err() == nil {
			last = err
		}
		return err == nil || errors.Is(err, errSuperseded), nil
	})
	if last == nil {
		return err
	}
	return last
}
