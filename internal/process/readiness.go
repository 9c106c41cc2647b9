package process

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/kubernetes"

	"github.com/master/master/internal/addons"
	"github.com/master/master/internal/control"
	"github.com/master/master/internal/gates"
	"github.com/master/master/internal/supervisor"
	"github.com/master/master/pkg/component"
)

const readinessInterval = time.Second

// readiness follows whether the cluster is ready for use.
type readiness struct {
	// claimed is set once the components have been started.
	claimed atomic.Pointer[claims]
	milestone
}

// prepareReadiness runs before any component starts, and adds its routes to the control socket.
func (p *process) prepareReadiness(routes *http.ServeMux) {
	control.Handle(routes, "GET /missing", func(request *http.Request) ([]string, error) {
		missing, err := p.missing(request.Context())
		if err != nil || len(missing) > 0 {
			return missing, err
		}
		return p.milestoneMissing(), nil
	})
}

// followReadiness runs beside the components until ctx ends. An error stops the process.
func (p *process) followReadiness(ctx context.Context, claimed *claims) error {
	p.readiness.claimed.Store(claimed)
	repeat := func(step func(context.Context)) func(context.Context) error {
		return func(ctx context.Context) error {
			wait.UntilWithContext(ctx, step, readinessInterval)
			return nil
		}
	}
	return component.Parallel(ctx, repeat(p.reachMilestone), repeat(func(ctx context.Context) {
		p.setProblem("some manifests are not applied", p.manifestProblems(ctx, claimed))
	}))
}

// missing describes each thing that keeps the cluster from being ready.
func (p *process) missing(ctx context.Context) ([]string, error) {
	claimed, resolved := p.readiness.claimed.Load(), p.plane.Load()
	if claimed == nil {
		return []string{"master to start its components"}, nil
	}
	checker := gates.Checker{Cluster: claimed.cluster, Gates: resolved.Config.Readiness.Gates}
	checker.Addons.Here = resolved.Runs(addons.Name)
	leads := checker.Addons.Here
	for _, status := range p.statuses() {
		if !status.State.Ready() || status.Detail != "" {
			return []string{fmt.Sprintf("%s (%s)", status.Name, status.State)}, nil
		}
		if status.Name == addons.Name && status.State == supervisor.Standby {
			leads = false
		}
	}
	if leads {
		var err error
		if checker.Addons.Revision, err = resolved.Addons().Revision(); err != nil {
			return nil, err
		}
	}
	return checker.Missing(ctx)
}

// manifestProblems are those of the leader, wherever it runs.
func (p *process) manifestProblems(ctx context.Context, claimed *claims) error {
	if !p.plane.Load().Runs(addons.Name) {
		return nil
	}
	client, err := kubernetes.NewForConfig(claimed.cluster)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, gates.Timeout)
	defer cancel()
	// The component's own state shows that the API server cannot be reached.
	if record, err := addons.ReadRecord(ctx, client); err == nil && len(record.Problems) > 0 {
		return errors.New("\n" + strings.Join(record.Problems, "\n"))
	}
	return nil
}
