// Package components defines a component as a process sees it. The packages
// below it are master's own components, none of which imports another.
package components

import (
	"context"
	"net"
	"net/http"
	"time"

	"go.uber.org/zap"
	"k8s.io/client-go/rest"

	"github.com/master/master/internal/components/builtin"
	"github.com/master/master/internal/election"
	"github.com/master/master/internal/kube/clientconfig"
	"github.com/master/master/internal/kube/egress"
	"github.com/master/master/internal/kube/rbac"
	"github.com/master/master/internal/pki"
	"github.com/master/master/internal/pki/callers"
	"github.com/master/master/internal/supervisor"
	"github.com/master/master/internal/telemetry/leaders"
	"github.com/master/master/pkg/config"
)

// Component is one item of the list that package wiring makes from a
// configuration. etcd and the API server construct theirs directly. Every other
// component is declared with package component, and converted by runner.New.
type Component struct {
	Name      string
	DependsOn []string

	// Section is the top-level key of the configuration that configures the
	// component. It is empty for a component that an embedding program added.
	Section string
	// AlsoReads lists the other components' sections that it reads.
	AlsoReads []string
	// Default is set if it runs when the configuration names no components.
	Default bool

	// User is its identity to the API server. Only a component that works under
	// a Lease has one.
	User string
	// Certificates are those that it needs besides the client certificate of User.
	Certificates []pki.Leaf

	// Configure reads its settings and files afresh. Beside an error, it returns
	// the settings and files that it knows of.
	Configure func() (Plan, error)
}

// HasLease reports whether the component is of a kind that works under a Lease.
func (c Component) HasLease() bool { return c.User != "" }

// Plan is a configured component, good for one attempt.
type Plan struct {
	// Settings are its final flags, and Files are the files that they name.
	Settings config.Args
	Files    []string
	// Verify, if set, reports the mistakes that would put it in Backoff.
	Verify func(ctx context.Context) error
	// Probe, if set, checks that a ready component can still do its work. A reload
	// asks after it has restarted the component or one of its dependencies.
	Probe func(ctx context.Context, host Host) error
	// Run is one attempt.
	Run func(ctx context.Context, attempt *supervisor.Attempt, host Host) error

	Builtin builtin.Plan

	// The remaining fields are set only for a component that works under a Lease.

	Client clientconfig.Settings
	// Grants are the rights that it needs.
	Grants []rbac.Grant
}

// SecurePort is the API server's port, which outlives the server's attempts.
type SecurePort interface {
	// Listen returns a listener for one attempt.
	Listen(ctx context.Context, address string) (net.Listener, error)
	// Holds reports whether callers wait for the next attempt once that listener is closed.
	Holds() bool
	// NoteOtherServers records whether the cluster lists other API servers.
	NoteOtherServers(seen bool)
	// SawOtherServers reports what NoteOtherServers last recorded.
	SawOtherServers() bool
}

// Host is what a running process provides to its components.
type Host struct {
	// Process issues the holder identities of their terms.
	Process *election.Process
	// Rivals is told by the API server who else asks for their Leases.
	Rivals *election.Rivals
	// IsOnlyAPIServer reports whether the process has the cluster's only etcd member, and knows of no other API server.
	IsOnlyAPIServer func() bool
	// OnWork is called by the API server for each write that is not a heartbeat. It does not block.
	OnWork func()
	// Admin writes the components' RBAC objects. It is nil when the API server runs
	// elsewhere, whose administrator grants them their rights instead.
	Admin *rest.Config
	// Grants holds the rights of the running components, which the API server honours
	// without those objects.
	Grants *rbac.Registry
	// OnProblem shows err in `master status`, or clears the subject if err is nil.
	OnProblem func(subject string, err error)
	// OnFenced and OnRenewal report each refused write and each try at a renewal.
	OnFenced  func(component string)
	OnRenewal func(component string, took time.Duration, err error)
	// OnReady is given, by path, the files with which an attempt has become ready.
	OnReady func(component string, files map[string][]byte)

	EtcdLog *zap.Logger
	// OnStorage is told why etcd refuses writes, and nil once it accepts them.
	OnStorage func(error)
	// RescueData saves a snapshot from a running etcd whose files are lost.
	RescueData func(context.Context) error
	SecurePort SecurePort
	// Join answers masters that ask to join this one, on the API server's port.
	Join http.Handler
	// Egress is the API server's route to nodes, pods and Services, which the tunnel sets.
	Egress *egress.Route
	// Callers keeps track of the certificates with which clients call the API server.
	Callers *callers.Tracker
	// EssentialLeaders reads who leads the scheduler and the controllers, wherever they
	// run. The keys are the names of their ComponentStatuses.
	EssentialLeaders func(context.Context) map[string]leaders.Leader
}
