package reload

import (
	"bytes"
	"context"
	"errors"
	"maps"

	"github.com/master/master/internal/files/userfile"
	"github.com/master/master/internal/process/claim"
	"github.com/master/master/internal/supervisor"
	"github.com/master/master/internal/upstream/flags"
	"github.com/master/master/internal/wiring"
)

const encryptionFlag = "encryption-provider-config"

// undo describes the way back from a reload that failed.
type undo struct {
	previous, failed *wiring.Spec
	// before are the statuses from before the reload, and read are the files with
	// which the components had last worked.
	before []supervisor.Status
	read   map[string][]byte
	// apiServed is set if the API server was restarted, and served with the failed settings.
	apiServed bool
}

// undo applies the previous settings, and returns what the operator should know about them.
func (r *Reloader) undo(ctx context.Context, u undo) (notes []string) {
	restored, notes, err := u.spec()
	if err != nil {
		restored, notes = u.previous, nil
	}
	// The components must go back even if the directory cannot be written.
	err = errors.Join(err, claim.Provision(restored))
	change := newRollout(restored, u.before, r.options.Host.Process.Owns)
	change.undoing = true
	_, failure := r.apply(ctx, restored, change)
	if err = errors.Join(err, failure); err != nil {
		notes = append(notes, "The previous settings do not work either: "+err.Error())
	}
	return append(notes, notReady(r.state.Statuses())...)
}

// spec returns the previous spec, with the files as the components had read them.
func (u undo) spec() (_ *wiring.Spec, notes []string, err error) {
	cfg, read := *u.previous.Given, maps.Clone(u.read)
	// Secrets may have been written with a new key, which the earlier file would lack.
	if u.apiServed && u.encryptionChanged() {
		kept := u.failed.Given.APIServer.Args.Only(encryptionFlag)
		cfg.APIServer.Args = cfg.APIServer.Args.Without(encryptionFlag).Override(kept)
		for _, path := range flags.Files(kept) {
			delete(read, path)
		}
		notes = append(notes, "The API server keeps its new "+encryptionFlag+", because it may have stored data with it.")
	}
	copied, err := useFilesAsRead(&cfg, u.previous.Dir, read)
	if err != nil {
		return nil, nil, err
	}
	spec, err := u.previous.WithConfig(&cfg)
	return spec, append(notes, copied...), err
}

func (u undo) encryptionChanged() bool {
	old, _ := u.previous.Given.APIServer.Args.Last(encryptionFlag)
	next, given := u.failed.Given.APIServer.Args.Last(encryptionFlag)
	if !given || old.Value != next.Value {
		return old.Value != next.Value
	}
	now, _ := userfile.ReadInput(next.Value) // an unreadable file differs
	return !bytes.Equal(now, u.read[next.Value])
}
