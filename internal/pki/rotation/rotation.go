// Package rotation replaces a cluster's certificate authorities while it runs.
//
// A command moves an authority through the phases of pki.Phase. Each move has the same steps,
// and each step is safe to repeat:
//
//	announce  write the new record to a Secret that the other masters watch
//	apply     write the record and the files, and have the components take them up
//	await     wait until each other master has applied it, and has reported what it knows
//
// A master that was stopped, or killed on the way, catches up when it starts.
package rotation

import (
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"slices"
	"sync"

	"k8s.io/client-go/kubernetes"

	"github.com/master/master/internal/pki"
)

// Verb is one of the commands.
type Verb string

// The commands.
const (
	Begin  Verb = "begin"
	Finish Verb = "finish"
	Abort  Verb = "abort"
)

// Request is a command.
type Request struct {
	Verb      Verb          `json:"verb"`
	Authority pki.Authority `json:"authority"`
	Force     bool          `json:"force"`
	// Supplied is the operator's own new CA, for Begin.
	Supplied *pki.Credential `json:"supplied,omitempty"`
}

// Result is the outcome of a command.
type Result struct {
	// Done is set if the command has reached its goal.
	Done bool `json:"done"`
	// Summary says where the rotation stands.
	Summary string `json:"summary"`
	// Obstacles have stopped the command, or were passed over by force.
	Obstacles []string `json:"obstacles,omitempty"`
	// Steps are left for the operator.
	Steps []string `json:"steps,omitempty"`
}

// Peers are the other processes that hold the cluster's keys.
type Peers struct {
	// Names has each as it names itself. Down has those of them that are known not to run, and
	// Units those that no other master knows.
	Names, Down, Units []string
	// Open is set if there may be more, as on an external etcd.
	Open bool
}

func (p Peers) exist() bool { return p.Open || len(p.Names) > 0 }

// Process is what a rotation needs from the process in which it runs.
type Process interface {
	// Names returns the names by which its peers may know it. The first is unique.
	Names() []string
	Peers(ctx context.Context) (Peers, error)
	// Enforce records a rotation, and returns once the components follow it.
	Enforce(ctx context.Context, authority pki.Authority, before, now pki.Rotation) error
	// PublishForNodes writes the current CAs where joining nodes read them.
	PublishForNodes(ctx context.Context) error
	// Overrides describes the user's flags that keep a component from following an authority.
	Overrides(authority pki.Authority) []string
	// Kubelets names the nodes that call its API server with a certificate from a CA.
	Kubelets(ca *x509.Certificate) []string
	// ManualKubeletApproval reports whether the operator approves kubelets' serving certificates.
	ManualKubeletApproval() bool
	// DialNode connects to an address of a node, as its API server would.
	DialNode(ctx context.Context, network, address string) (net.Conn, error)
}

// Options describe a Rotator.
type Options struct {
	Process Process
	Store   pki.Store
	Client  kubernetes.Interface
	Log     *slog.Logger
	// RealNodes is the label selector of the nodes that have a kubelet.
	RealNodes string
	// OnProblem is told why the process is not in step with its peers, and nil once it is.
	OnProblem func(error)
}

// Rotator carries out the commands that one process gets, and follows those of its peers.
type Rotator struct {
	Options

	// mu is held for a whole command, and for each round of Follow.
	mu sync.Mutex
	// enforced has the records that the components follow, and published those that the cluster's objects do.
	enforced  map[pki.Authority]pki.Rotation
	published map[pki.Authority]int
	// wake asks Follow for a round.
	wake chan struct{}
}

// New returns the Rotator of a process whose components have started with the files in the store.
func New(options Options) *Rotator {
	r := &Rotator{Options: options, enforced: map[pki.Authority]pki.Rotation{}, published: map[pki.Authority]int{}, wake: make(chan struct{}, 1)}
	for _, authority := range pki.Authorities {
		r.enforced[authority], _ = r.Store.Rotation(authority) // a damaged record has stopped the start
	}
	return r
}

// Do carries out a command.
func (r *Rotator) Do(ctx context.Context, request Request) (Result, error) {
	if !slices.Contains(pki.Authorities, request.Authority) {
		return Result{}, fmt.Errorf("there is no authority %q", request.Authority)
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	// Follow takes up whatever an interrupted command leaves.
	defer r.requestRound()

	c := &command{Rotator: r, Request: request}
	if err := c.catchUp(ctx); err != nil {
		return Result{}, err
	}
	switch request.Verb {
	case Begin:
		return c.begin(ctx)
	case Finish:
		return c.finish(ctx)
	case Abort:
		return c.abort(ctx)
	}
	return Result{}, fmt.Errorf("there is no command %q", request.Verb)
}

func (c *command) begin(ctx context.Context) (Result, error) {
	next := c.current.Next(pki.Trusting)
	switch {
	case !c.current.InProgress():
		var err error
		if next, err = c.Store.NewRotation(c.Authority, c.Supplied); err != nil {
			return Result{}, err
		}
	case c.Supplied != nil:
		if same, err := c.current.LeadsTo(*c.Supplied); err != nil {
			return Result{}, err
		} else if !same {
			return Result{}, fmt.Errorf("a rotation to another CA is in progress; first run `%s`", commandLine(Abort, c.Authority))
		}
	}
	if c.current.Phase != pki.Issuing {
		if err := c.advance(ctx, next); err != nil || c.blocked() {
			return c.result(false), err
		}
	}
	err := c.advance(ctx, c.current.Next(pki.Issuing))
	return c.result(!c.blocked()), err
}

func (c *command) finish(ctx context.Context) (Result, error) {
	switch c.current.Phase {
	case pki.Issuing:
		return c.end(ctx, pki.Issuing, pki.Finished)
	case pki.Finished:
		return c.confirmEnd(ctx)
	case pki.Trusting, pki.Reverting:
		return Result{}, fmt.Errorf("the new CA does not issue yet; first run `%s`", commandLine(Begin, c.Authority))
	}
	return Result{}, c.notInProgress()
}

func (c *command) abort(ctx context.Context) (Result, error) {
	switch {
	case c.current.InProgress():
		return c.end(ctx, pki.Reverting, pki.Aborted)
	case c.current.Phase == pki.Aborted:
		return c.confirmEnd(ctx)
	}
	return Result{}, c.notInProgress()
}

func (c *command) notInProgress() error {
	return fmt.Errorf("no rotation of the %s CA is in progress; `%s` starts one", c.Authority.Name(), commandLine(Begin, c.Authority))
}

// end drops one of the two CAs. It first moves to the phase in which the other one issues, even
// if the rotation is there already, because every master then reports afresh.
func (c *command) end(ctx context.Context, last, final pki.Phase) (Result, error) {
	if err := c.advance(ctx, c.current.Next(last)); err != nil {
		return Result{}, err
	}
	for _, report := range c.reports {
		c.object(report.Dependents...)
	}
	c.object(c.dependentKubelets(ctx)...)
	if c.blocked() {
		return c.result(false), nil
	}
	err := c.advance(ctx, c.current.Next(final))
	return c.result(!c.blocked()), err
}

// confirmEnd repeats the last steps of a rotation that has ended.
func (c *command) confirmEnd(ctx context.Context) (Result, error) {
	// A stock API server that still had the dropped CA has published it again.
	delete(c.published, c.Authority)
	err := c.applyAndAwait(ctx, c.current, c.announced)
	return c.result(!c.blocked()), err
}

// errSuperseded ends a command that another one has overtaken.
var errSuperseded = errors.New("a command on another master has changed this rotation meanwhile; see `master status`, and run this again")

func commandLine(verb Verb, authority pki.Authority) string {
	return fmt.Sprintf("master certs rotate-ca %s %s", verb, authority.Name())
}
