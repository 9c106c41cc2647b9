package process

import (
	"context"
	"slices"
	"time"

	"github.com/master/master/internal/status"
	"github.com/master/master/internal/supervisor"
	"github.com/master/master/pkg/component"
)

const stockPortRetry = time.Second

// stockPort is a component's own port for health and metrics. It is open only
// while the process has the component, so that on a split it passes to the new
// unit or the stock program, which may be on this host.
type stockPort struct {
	process   *process
	server    *status.Server
	component string
	setting   string
	port      int
}

func (s stockPort) keep(ctx context.Context) error {
	if s.port == 0 {
		return nil
	}
	if !s.process.plane.Load().Runs(s.component) {
		s.process.log.Warn(s.setting + " stays closed while " + s.component + " does not run in this process")
	}
	for s.await(ctx, true) {
		err := s.serve(ctx)
		s.process.setProblem(s.setting, err)
		if err == nil {
			continue
		}
		s.process.log.Warn("Cannot open "+s.setting+", and will keep trying", "err", err.Error())
		pause(ctx, stockPortRetry)
		if !s.process.plane.Load().Runs(s.component) {
			s.process.setProblem(s.setting, nil)
		}
	}
	return nil
}

// serve returns once the component has left the process, or ctx has ended.
func (s stockPort) serve(ctx context.Context) error {
	listener, err := listen(ctx, s.process.plane.Load().Config.BindAddress, s.port, s.setting)
	if err != nil {
		return err
	}
	defer listener.Close()
	s.process.setProblem(s.setting, nil)
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	return component.Parallel(ctx,
		func(ctx context.Context) error { return s.server.ServeStock(ctx, listener, s.component) },
		func(ctx context.Context) error {
			defer stop()
			s.await(ctx, false)
			return nil
		})
}

// await waits until the process has the component, or has it no longer, and
// reports whether that came before ctx ended.
func (s stockPort) await(ctx context.Context, present bool) bool {
	return s.process.awaitStatuses(ctx, func(statuses []supervisor.Status) bool {
		return slices.ContainsFunc(statuses, func(status supervisor.Status) bool { return status.Name == s.component }) == present
	})
}
