// Package component is the contract between master and a component that works
// on the cluster under a Lease. The built-in scheduler and controllers use it,
// and so does a component added through package start.
//
// One attempt of a component goes:
//
//	Configure → Run: prepare → Lead: campaign → work → fence → join → release
//
// When any step fails, master waits and begins again from Configure.
package component

import (
	"context"

	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/client-go/rest"

	"github.com/master/master/internal/components/builtin"
	"github.com/master/master/pkg/config"
)

// Component declares a component.
type Component struct {
	// Name is a DNS label. The Lease is "master-NAME" unless configured.
	Name string
	// User is the component's user name in the API server. Empty means
	// "system:master:NAME".
	User string
	// Rules are what User may do in the whole cluster, besides holding its Lease.
	// A process that runs the API server grants them.
	Rules []rbacv1.PolicyRule
	// NamespaceRules are what User may do in single namespaces.
	NamespaceRules map[string][]rbacv1.PolicyRule
	// Configure reads the component's settings and files before each attempt. It must
	// not use the network or change anything, because `master config validate` calls
	// it too.
	Configure func() (Plan, error)
}

// Plan is a configured component, good for one attempt.
type Plan struct {
	// Settings are shown by `master config view`, and a reload restarts the
	// component when they change. Master itself applies those named kubeconfig,
	// kube-api-* and leader-elect*, over the top-level configuration.
	Settings config.Args
	// Files are the files that Configure read. A reload restarts the component
	// when one has changed.
	Files []string
	// Verify, if set, reports the configuration errors that Run would, without a cluster.
	Verify func(ctx context.Context) error
	// Run does the setup that needs no writes, such as filling caches, and then calls
	// attempt.Lead. It must wait for the goroutines that it starts.
	Run func(ctx context.Context, attempt Attempt) error

	// Builtin is reserved for master's own components. Leave it empty.
	Builtin builtin.Plan
}

// Work is what a component does during its term. It calls ready once it has
// started, and continues until ctx ends; returning sooner is a failure, and
// gives up the Lease.
type Work func(ctx context.Context, ready func()) error

// Attempt is one attempt's access to the cluster. Only master implements it,
// and may add methods.
type Attempt interface {
	// ClientConfig returns a copy of the configuration from which to build every
	// client. Such clients can always read, and can write only during the term.
	// WrapTransport enforces this, so a derived configuration must keep it.
	ClientConfig() *rest.Config
	// Lead waits for the Lease and runs work for one term. After work has returned,
	// Lead returns the reason that the term ended. Call it once.
	Lead(ctx context.Context, work Work) error
}
