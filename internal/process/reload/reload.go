// Package reload applies a changed configuration to a running process, as a
// transaction:
//
//	check → apply → await the components → done, or apply the previous settings
//
// The check finds most mistakes before anything changes. The rest show when a
// component starts, and then the reload is undone.
package reload

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/master/master/internal/components"
	"github.com/master/master/internal/components/apiserver"
	"github.com/master/master/internal/files/abridge"
	"github.com/master/master/internal/process/claim"
	"github.com/master/master/internal/process/state"
	"github.com/master/master/internal/storage/membership"
	"github.com/master/master/internal/supervisor"
	"github.com/master/master/internal/telemetry/logging"
	"github.com/master/master/internal/upstream/exits"
	"github.com/master/master/internal/wiring"
)

// Outcome is how a reload ended.
type Outcome string

// The outcomes.
const (
	// Applied means that the new settings are in force.
	Applied Outcome = "Applied"
	// Refused means that nothing has changed.
	Refused Outcome = "Refused"
	// Undone means that the new settings failed, and the previous ones are in force again.
	Undone Outcome = "Undone"
)

// Result is the answer to `master reload`.
type Result struct {
	Outcome Outcome `json:"outcome"`
	// Error is why the reload was refused or undone.
	Error string `json:"error,omitempty"`
	// Started and Stopped name the components that the reload started or restarted, and removed.
	Started []string `json:"started,omitempty"`
	Stopped []string `json:"stopped,omitempty"`
	// Notes are further things that the operator should know.
	Notes []string `json:"notes,omitempty"`
}

// The subjects under which `master status` shows a reload that did not succeed.
const (
	refusedSubject = "the last reload was refused"
	undoneSubject  = "a reload failed and was undone"
)

// Options connect a Reloader to its process.
type Options struct {
	Host components.Host
	// Resolve reads the configuration again.
	Resolve func() (*wiring.Spec, error)
	// Members is paused while a reload moves etcd.
	Members *membership.Manager
	// AtStart asks for a reload as soon as the components have started, because the
	// configuration wants etcd elsewhere.
	AtStart bool
	// OnReload is told whether each reload succeeded.
	OnReload func(error)
}

// Reloader gives the supervisor its components: at the start, and on each reload.
type Reloader struct {
	state    *state.State
	options  Options
	inputs   *inputs
	requests chan chan<- Result
	// resume is set while Members is paused.
	resume func()
}

// New returns a reloader that has not started anything.
func New(s *state.State, options Options) *Reloader {
	r := &Reloader{state: s, options: options, inputs: &inputs{}, requests: make(chan chan<- Result)}
	r.options.Host.OnReady = r.inputs.record
	return r
}

// Start starts the components of the process's first configuration.
func (r *Reloader) Start() error {
	if r.options.AtStart {
		r.pauseMembers() // it would take an interrupted move for one to undo
	}
	_, err := r.state.Supervisor.Apply(r.state.Spec().Components.Supervised(r.options.Host))
	return err
}

// Reload waits for its turn and for the reload's end. If ctx ends during the
// reload, the reload still goes on to its end.
func (r *Reloader) Reload(ctx context.Context) (Result, error) {
	answer := make(chan Result, 1)
	select {
	case r.requests <- answer:
	case <-ctx.Done():
		return Result{}, ctx.Err()
	}
	select {
	case result, ok := <-answer:
		if !ok {
			return Result{}, supervisor.ErrStopped
		}
		return result, nil
	case <-ctx.Done():
		return Result{}, ctx.Err()
	}
}

// Run reloads for each signal and each call of Reload, one at a time, until ctx ends.
func (r *Reloader) Run(ctx context.Context, signals <-chan os.Signal) error {
	for number := 1; ; number++ {
		var answer chan<- Result = make(chan Result, 1)
		if number > 1 || !r.options.AtStart {
			select {
			case <-ctx.Done():
				return nil
			case <-signals:
			case answer = <-r.requests:
			}
		}
		if result := r.reload(ctx); ctx.Err() == nil {
			r.report(number, result)
			answer <- result
		}
		close(answer)
	}
}

func refused(err error) Result { return Result{Outcome: Refused, Error: abridge.Text(err.Error())} }

func (r *Reloader) reload(ctx context.Context) Result {
	defer r.resumeMembers()
	// Resolve runs an embedding program's code, which may panic or never return.
	next, err := exits.Call(ctx, "", checkTimeout, r.check)
	if err != nil {
		return refused(err)
	}
	switch running := r.state.Spec(); {
	case movesEtcd(running, next):
		return r.moveEtcd(ctx, next)
	case running.UsesAPIServerUnit() != next.UsesAPIServerUnit():
		return r.moveAPIServer(ctx, next)
	default:
		return r.transact(ctx, next)
	}
}

// transact applies a spec that has been checked, and undoes that if it does not work.
func (r *Reloader) transact(ctx context.Context, next *wiring.Spec) Result {
	previous, before := r.state.Spec(), r.state.Statuses()
	read := r.inputs.snapshot(previous.Components.Names())
	if err := claim.Provision(next); err != nil {
		// Provisioning may have reissued some certificates before it failed.
		_ = claim.Provision(previous) // the first error is the one to report
		return refused(err)
	}
	change := newRollout(next, before, r.options.Host.Process.Owns)
	started, err := r.apply(ctx, next, change)
	if err != nil && ctx.Err() == nil {
		back := undo{previous: previous, failed: next, before: before, read: read, apiServed: change.becameReady.Has(apiserver.Name)}
		return Result{Outcome: Undone, Error: err.Error(), Notes: r.undo(ctx, back)}
	}
	_ = os.RemoveAll(copiesDir(next.Dir)) // leftover copies do no harm
	stopped := slices.DeleteFunc(previous.Components.Names(), next.Runs)
	return Result{Outcome: Applied, Started: started, Stopped: stopped, Notes: slices.Concat(next.Notices, notReady(r.state.Statuses()))}
}

// apply makes a provisioned spec the process's, and waits until it works as well
// as the components did before.
func (r *Reloader) apply(ctx context.Context, spec *wiring.Spec, change *rollout) (started []string, err error) {
	changed, err := r.set(ctx, spec)
	if err != nil || len(changed) == 0 {
		return nil, err
	}
	for _, status := range changed {
		started, change.changed[status.Name] = append(started, status.Name), status
	}
	return started, r.await(ctx, spec, change)
}

// set makes a provisioned spec the process's. It waits only for the removed components to stop.
func (r *Reloader) set(ctx context.Context, spec *wiring.Spec) (changed []supervisor.Status, err error) {
	supervised := spec.Components.Supervised(r.options.Host)
	for i, c := range spec.Components {
		supervised[i].Revision = c.Revision(ctx)
	}
	r.state.SetSpec(spec)
	return r.state.Supervisor.Apply(supervised)
}

func notReady(statuses []supervisor.Status) (notes []string) {
	for _, status := range statuses {
		if !status.State.Ready() {
			notes = append(notes, fmt.Sprintf("%s has its settings, but is in the state %s: %s", status.Name, status.State, cmp.Or(status.Detail, status.LastError)))
		}
	}
	return notes
}

// report shows a result in the metrics, the status and the log. The log comes last,
// so that whoever waits for its line finds the other two up to date.
func (r *Reloader) report(number int, result Result) {
	log, problems := r.state.Log.With(logging.ReloadKey, number), r.state.Problems
	for _, note := range result.Notes {
		log.Warn(note)
	}
	problems.Set(refusedSubject, nil)
	failure := errors.New(result.Error)
	switch result.Outcome {
	case Applied:
		r.options.OnReload(nil)
		problems.Set(undoneSubject, nil)
		log.Info("Reloaded")
	case Refused:
		r.options.OnReload(failure)
		problems.Set(refusedSubject, failure)
		log.Error("Reload refused; nothing has changed", "err", result.Error)
	case Undone:
		r.options.OnReload(failure)
		problems.Set(undoneSubject, errors.New(strings.Join(append([]string{result.Error, UndoneAdvice}, result.Notes...), "\n")))
		log.Error("Reload failed; the previous settings are in force again", "err", result.Error)
	}
}

// UndoneAdvice tells the operator what is left to do after an undone reload.
const UndoneAdvice = "The files still hold the new settings, which the next start would use. Correct them, and reload again."
