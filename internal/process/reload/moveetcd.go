package reload

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/master/master/internal/components/apiserver"
	"github.com/master/master/internal/components/etcd"
	"github.com/master/master/internal/process/claim"
	"github.com/master/master/internal/storage/membership"
	"github.com/master/master/internal/supervisor"
	"github.com/master/master/internal/wiring"
)

// catchUpTimeout is how long the embedded etcd may take to receive the data from its unit.
const catchUpTimeout = 5 * time.Minute

// movesEtcd reports whether next wants etcd in another place than running has it, or than its data is.
func movesEtcd(running, next *wiring.Spec) bool {
	metadata, _ := next.Dir.ReadMetadata() // the check has reported unreadable metadata
	return running.UsesEtcdUnit() != next.UsesEtcdUnit() || next.OwnsEtcd() && next.UsesEtcdUnit() != (metadata.EtcdUnit != "")
}

// checkMoves refuses a move of etcd or the API server that cannot succeed.
func checkMoves(ctx context.Context, running, next *wiring.Spec) error {
	etcdMoves, apiMoves := movesEtcd(running, next), running.UsesAPIServerUnit() != next.UsesAPIServerUnit()
	switch {
	case etcdMoves && apiMoves:
		return errors.New("one reload cannot move both etcd and the API server; change `without` for one of them first")
	case apiMoves && next.RunsAPIServer():
		if err := claim.CheckSecurePort(ctx, next); err != nil {
			return fmt.Errorf("%w; if the API server's unit has that port, stop the unit first", err)
		}
	case etcdMoves && next.RunsEtcd():
		recorded, err := next.Units().List()
		for _, unit := range recorded.Of(apiserver.Name) {
			if unit.GatewayURL == "" {
				return fmt.Errorf("the unit %s calls etcd's unit, and would lose its datastore; fold it back first, and run `master retire %s`", unit, unit.Name)
			}
		}
		if err != nil || running.Components.Has(etcd.Name) {
			return err
		}
		return claim.CheckPeerPort(ctx, next)
	}
	return nil
}

func (r *Reloader) pauseMembers() {
	if r.resume == nil {
		r.resume = r.options.Members.Pause()
	}
}

func (r *Reloader) resumeMembers() {
	if r.resume != nil {
		r.resume()
		r.resume = nil
	}
}

// moveEtcd applies a spec that has etcd in its split unit, or embedded again.
func (r *Reloader) moveEtcd(ctx context.Context, next *wiring.Spec) Result {
	recorded, err := next.Units().List()
	if recorded = recorded.Of(etcd.Name); len(recorded) == 0 {
		return refused(errors.Join(errors.New("the record of etcd's unit is missing; copy unit.json from the unit's directory to pki/issued/NAME.unit.json"), err))
	}
	unit := recorded[0]
	r.pauseMembers()
	move, err := membership.NewMove(next.Dir, next.Peer.URL(), membership.Unit{Name: unit.Name, PeerURL: unit.PeerURL, Client: membership.UnitClient(next.PKI(), unit.URL)})
	if err != nil {
		return refused(err)
	}
	defer move.Close()
	if next.UsesEtcdUnit() {
		return r.moveEtcdOut(ctx, move, next)
	}
	return r.moveEtcdBack(ctx, move, next)
}

func (r *Reloader) moveEtcdOut(ctx context.Context, move *membership.Move, next *wiring.Spec) Result {
	if err := move.PromoteUnit(ctx); err != nil {
		return withNote(refused(err), move.RemoveUnit(ctx))
	}
	result := r.transact(ctx, next.Keeping(etcd.Name))
	if result.Outcome != Applied {
		if err := errors.Join(move.LeadHere(ctx), move.RemoveUnit(ctx)); err != nil {
			return unfinished(result, err)
		}
		result.Notes = append(result.Notes, "etcd's unit has been removed from the cluster. Stop it, retire it, and split again.")
		return result
	}
	// After a failure here, the embedded etcd may or may not be a member, so there is no going back.
	if err := move.RemoveEmbedded(ctx); err != nil {
		return unfinished(Result{Outcome: Undone, Error: "the embedded etcd did not leave its cluster"}, err)
	}
	_, err := r.set(ctx, next)
	return withNote(result, errors.Join(err, move.DiscardEmbedded()))
}

func (r *Reloader) moveEtcdBack(ctx context.Context, move *membership.Move, next *wiring.Spec) Result {
	previous := r.state.Spec()
	// After an interrupted move out, the process runs an embedded etcd that has left.
	if previous.RunsEtcd() {
		away, err := previous.WhereEtcdIs()
		if err != nil {
			return refused(err)
		}
		if result := r.transact(ctx, away); result.Outcome != Applied {
			return result
		}
		previous = away
	}
	if err := move.AddEmbedded(ctx); err != nil {
		return refused(err)
	}
	var result Result
	if err := r.startEmbedded(ctx, move, previous); err != nil {
		result = Result{Outcome: Undone, Error: err.Error()}
	} else if result = r.transact(ctx, next); result.Outcome == Applied {
		result.Started = slices.Insert(result.Started, 0, etcd.Name)
		if err := move.RemoveUnit(ctx); err != nil {
			result.Notes = append(result.Notes, "Leave etcd's unit running until `master member list` no longer shows it: "+err.Error())
		}
		return result
	}
	// The embedded etcd may have a vote, so it must run until it has been removed.
	if err := move.RemoveEmbedded(ctx); err != nil {
		return unfinished(result, err)
	}
	_, err := r.set(ctx, previous)
	return withNote(result, errors.Join(err, move.DiscardEmbedded()))
}

// startEmbedded runs the embedded etcd beside the unit, and waits until it leads.
func (r *Reloader) startEmbedded(ctx context.Context, move *membership.Move, running *wiring.Spec) error {
	if _, err := r.set(ctx, running.Keeping(etcd.Name)); err != nil {
		return err
	}
	waiting, cancel := context.WithTimeout(ctx, catchUpTimeout)
	defer cancel()
	var status supervisor.Status
	r.state.Supervisor.Await(waiting, func(statuses []supervisor.Status) bool {
		status, _ = supervisor.Find(statuses, etcd.Name)
		return status.State.Ready() || status.State == supervisor.Backoff
	})
	if !status.State.Ready() {
		return fmt.Errorf("the embedded etcd did not join its unit; check that the unit can reach %s: %s%s", running.Peer.URL(), status.Detail, status.LastError)
	}
	return move.LeadHere(ctx)
}

// unfinished is the result of a move that could go neither on nor back.
func unfinished(result Result, err error) Result {
	result.Notes = append(result.Notes, "The move is half done ("+err.Error()+"). etcd's unit may have the only copy of the data: keep it running, and reload again.")
	return result
}

// withNote adds the failure of a step that only tidies up.
func withNote(result Result, err error) Result {
	if err != nil {
		result.Notes = append(result.Notes, "Tidying up after the move failed: "+err.Error())
	}
	return result
}
