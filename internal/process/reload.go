package process

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/master/master/internal/etcd"
	"github.com/master/master/internal/plane"
	"github.com/master/master/internal/supervisor"
	"github.com/master/master/internal/upstream/exits"
)

func (p *process) reloadOnRequest(ctx context.Context) error {
	for {
		select {
		case <-ctx.Done():
			return nil
		case <-p.Reload:
		}
		// Apart, because checking a configuration runs plugins' code, which may
		// panic or never return.
		var err error
		select {
		case <-ctx.Done():
			return nil
		case err = <-exits.Go(func() error { return p.reload(ctx) }):
		}
		if errors.Is(err, supervisor.ErrStopped) {
			return nil
		}
		p.monitoring.metrics.NoteReload(err)
		p.setProblem("the last reload was refused", err)
		if err != nil {
			p.log.Error("Reload refused; nothing has changed", "err", err.Error())
		} else {
			p.log.Info("Reloaded")
		}
	}
}

// reload makes every check before its first change.
func (p *process) reload(ctx context.Context) error {
	next, err := p.Resolve()
	if err != nil {
		return err
	}
	if changed := needRestart(p.plane.Load(), next); len(changed) > 0 {
		return fmt.Errorf("a change of %s needs a restart of the process", strings.Join(changed, ", "))
	}
	if err := next.Adopt(); err != nil {
		return err
	}
	if err := next.Verify(ctx); err != nil {
		return err
	}
	if err := next.Provision(); err != nil {
		return err
	}
	for _, notice := range next.Notices {
		p.log.Warn(notice)
	}
	p.plane.Store(next)
	return p.supervisor.Apply(next.Units(p.runtime))
}

// needRestart names the changed settings that the process took for its whole life.
func needRestart(running, next *plane.Plane) []string {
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
		"whether etcd runs":      running.Runs(etcd.Name) == next.Runs(etcd.Name),
		"whether apiserver runs": running.RunsAPIServer() == next.RunsAPIServer(),
	} {
		if !same {
			changed = append(changed, setting)
		}
	}
	slices.Sort(changed)
	return changed
}
