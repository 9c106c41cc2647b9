package reload

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/master/master/internal/files/userfile"
	"github.com/master/master/internal/process/claim"
	"github.com/master/master/internal/process/sandbox"
	"github.com/master/master/internal/wiring"
)

// check reads the configuration again, and reports everything that refuses the
// reload. It changes nothing.
func (r *Reloader) check(ctx context.Context) (*wiring.Spec, error) {
	// A start may read its configuration from a pipe, but a reload must not wait for one.
	if err := userfile.CheckInputs(r.state.Spec().Given.File()); err != nil {
		return nil, err
	}
	next, err := r.options.Resolve()
	if err != nil {
		return nil, err
	}
	if changed := needRestart(r.state.Spec(), next); len(changed) > 0 {
		return nil, fmt.Errorf("a change of %s needs a restart of the process", strings.Join(changed, ", "))
	}
	if err := errors.Join(next.ApplyGlobals(), checkMoves(ctx, r.state.Spec(), next)); err != nil {
		return nil, err
	}
	if err := errors.Join(claim.CheckIdentity(next), sandbox.CheckProcess(next), next.Components.Verify(ctx)); err != nil {
		return nil, err
	}
	return next, claim.CheckExternalEtcd(ctx, next)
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
		"logging.format":         a.Logging.Format == b.Logging.Format,
		"status":                 reflect.DeepEqual(a.Status, b.Status),
		"supervisor":             a.Supervisor == b.Supervisor,
		"whether etcd runs":      running.OwnsEtcd() == next.OwnsEtcd(),
		"whether apiserver runs": running.HasKeys() == next.HasKeys(),
	} {
		if !same {
			changed = append(changed, setting)
		}
	}
	slices.Sort(changed)
	return changed
}
