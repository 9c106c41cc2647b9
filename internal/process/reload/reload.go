// Package reload applies a changed configuration to a running process.
package reload

import (
	"context"
	"errors"
	"fmt"
	"os"
	"reflect"
	"slices"
	"strings"

	"github.com/master/master/internal/components"
	"github.com/master/master/internal/process/claim"
	"github.com/master/master/internal/process/state"
	"github.com/master/master/internal/supervisor"
	"github.com/master/master/internal/upstream/exits"
	"github.com/master/master/internal/wiring"
)

// Reloader reloads one process.
type Reloader struct {
	State *state.State
	Host  components.Host
	// Resolve reads the configuration again.
	Resolve func() (*wiring.Spec, error)
	// OnReload is told the outcome of each reload.
	OnReload func(error)
}

// Run reloads for each request, until ctx ends.
func (r Reloader) Run(ctx context.Context, requests <-chan os.Signal) error {
	for {
		select {
		case <-ctx.Done():
			return nil
		case <-requests:
		}
		// A reload has a goroutine of its own, because checking a configuration runs
		// plugins' code, which may panic or never return.
		var err error
		select {
		case <-ctx.Done():
			return nil
		case err = <-exits.Go(func() error { return r.reload(ctx) }):
		}
		if errors.Is(err, supervisor.ErrStopped) {
			return nil
		}
		r.OnReload(err)
		r.State.Problems.Set("the last reload was refused", err)
		if err != nil {
			r.State.Log.Error("Reload refused; nothing has changed", "err", err.Error())
		} else {
			r.State.Log.Info("Reloaded")
		}
	}
}

// reload applies the new configuration. It makes all checks before it changes anything.
func (r Reloader) reload(ctx context.Context) error {
	next, err := r.Resolve()
	if err != nil {
		return err
	}
	if changed := needRestart(r.State.Spec(), next); len(changed) > 0 {
		return fmt.Errorf("a change of %s needs a restart of the process", strings.Join(changed, ", "))
	}
	if err := next.ApplyGlobals(); err != nil {
		return err
	}
	if err := next.Components.Verify(ctx); err != nil {
		return err
	}
	if err := claim.Provision(next); err != nil {
		return err
	}
	for _, notice := range next.Notices {
		r.State.Log.Warn(notice)
	}
	r.State.SetSpec(next)
	return r.State.Supervisor.Apply(next.Components.Supervised(r.Host))
}

// needRestart names the changed settings that only a restart of the process can apply.
func needRestart(running, next *wiring.Spec) []string {
	a, b := running.Config, next.Config
	var changed []string
	for setting, same := range map[string]bool{
		"bindAddress":            a.BindAddress == b.BindAddress,
		"securePort":             a.SecurePort == b.SecurePort,
		"statusPort":             a.StatusPort == b.StatusPort,
		"kubeconfig":             a.Kubeconfig == b.Kubeconfig,
		"logging":                a.Logging == b.Logging,
		"status":                 reflect.DeepEqual(a.Status, b.Status),
		"supervisor":             a.Supervisor == b.Supervisor,
		"whether etcd runs":      running.RunsEtcd() == next.RunsEtcd(),
		"whether apiserver runs": running.RunsAPIServer() == next.RunsAPIServer(),
	} {
		if !same {
			changed = append(changed, setting)
		}
	}
	slices.Sort(changed)
	return changed
}
