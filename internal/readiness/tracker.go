package readiness

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/master/master/internal/components/addons"
	"github.com/master/master/internal/supervisor"
	"github.com/master/master/internal/telemetry/leaders"
	"github.com/master/master/internal/telemetry/problems"
	"github.com/master/master/pkg/component"
	"github.com/master/master/pkg/config"
)

const trackInterval = time.Second

// Tracker follows whether the cluster of a running process is ready for use.
type Tracker struct {
	// Cluster is nil in a process without an API server.
	Cluster  *rest.Config
	Log      *slog.Logger
	Problems *problems.List

	// These return the process's current settings and state.
	Settings func() config.Readiness
	Addons   func() addons.Options
	Statuses func() []supervisor.Status
	// AllSplit reports whether the process has no component to start.
	AllSplit func() bool
	Leaders  func() []leaders.Leader
	// TakeSnapshot saves the snapshot of first readiness. It is nil in a process without etcd.
	TakeSnapshot func(context.Context) error

	firstReady firstReady
}

// Missing describes each thing for which `master wait` must still wait.
func (t *Tracker) Missing(ctx context.Context) ([]string, error) {
	missing, err := t.missingInCluster(ctx)
	if err != nil || len(missing) > 0 {
		return missing, err
	}
	return t.firstReady.missing(actionsOf(t.Settings())), nil
}

// Run acts on first readiness, and reports the manifests that are not applied, until ctx ends.
func (t *Tracker) Run(ctx context.Context) error {
	repeat := func(step func(context.Context)) func(context.Context) error {
		return func(ctx context.Context) error {
			wait.UntilWithContext(ctx, step, trackInterval)
			return nil
		}
	}
	return component.Parallel(ctx, repeat(t.actOnFirstReadiness), repeat(func(ctx context.Context) {
		t.Problems.Set("some manifests are not applied", t.manifestProblems(ctx))
	}))
}

func (t *Tracker) missingInCluster(ctx context.Context) ([]string, error) {
	statuses := t.Statuses()
	if len(statuses) == 0 && !t.AllSplit() {
		return []string{"master to start its components"}, nil
	}
	for _, status := range statuses {
		if !status.State.Ready() || status.Detail != "" {
			return []string{fmt.Sprintf("%s (%s)", status.Name, status.State)}, nil
		}
	}
	applier, here := supervisor.Find(statuses, addons.Name)
	c := checker{Cluster: t.Cluster, Checks: t.Settings().Gates, Addons: addonsRole{Here: here}}
	if applier.State == supervisor.Running {
		var err error
		if c.Addons.Revision, err = t.Addons().Revision(); err != nil {
			return nil, err
		}
	}
	return c.missing(ctx)
}

// manifestProblems returns the problems that the leading addons component has recorded,
// in whichever process it runs.
func (t *Tracker) manifestProblems(ctx context.Context) error {
	if _, here := supervisor.Find(t.Statuses(), addons.Name); !here {
		return nil
	}
	client, err := kubernetes.NewForConfig(t.Cluster)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, roundTimeout)
	defer cancel()
	// If the API server cannot be reached, the component's own state shows that.
	if record, err := addons.ReadRecord(ctx, client); err == nil && len(record.Problems) > 0 {
		return errors.New("\n" + strings.Join(record.Problems, "\n"))
	}
	return nil
}
