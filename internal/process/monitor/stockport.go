package monitor

import (
	"context"
	"time"

	"github.com/master/master/internal/process/claim"
	"github.com/master/master/internal/process/state"
	"github.com/master/master/internal/supervisor"
	"github.com/master/master/internal/telemetry/statusport"
	"github.com/master/master/pkg/component"
)

const stockPortRetry = time.Second

// stockPort is a component's own port for health and metrics. It is open only while this
// process runs the component, so that after a split the new unit or the stock program
// can open it on the same host.
type stockPort struct {
	state     *state.State
	server    *statusport.Server
	component string
	setting   string
	port      int
}

func (s stockPort) run(ctx context.Context) error {
	if s.port == 0 {
		return nil
	}
	if !s.state.Spec().Runs(s.component) {
		s.state.Log.Warn(s.setting + " stays closed while " + s.component + " does not run in this process")
	}
	for s.await(ctx, true) {
		err := s.serve(ctx)
		s.state.Problems.Set(s.setting, err)
		if err == nil {
			continue
		}
		s.state.Log.Warn("Cannot open "+s.setting+", and will keep trying", "err", err.Error())
		select {
		case <-ctx.Done():
		case <-time.After(stockPortRetry):
		}
		if !s.state.Spec().Runs(s.component) {
			s.state.Problems.Set(s.setting, nil)
		}
	}
	return nil
}

// serve returns once the component has left the process, or ctx has ended.
func (s stockPort) serve(ctx context.Context) error {
	listener, err := claim.Listen(ctx, s.state.Spec().Config.BindAddress, s.port, s.setting)
	if err != nil {
		return err
	}
	defer listener.Close()
	s.state.Problems.Set(s.setting, nil)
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

// await waits until the component's presence in the process equals present. It returns
// false if ctx ends first.
func (s stockPort) await(ctx context.Context, present bool) bool {
	return s.state.Supervisor.Await(ctx, func(statuses []supervisor.Status) bool {
		_, found := supervisor.Find(statuses, s.component)
		return found == present
	})
}
