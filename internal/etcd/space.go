package etcd

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/client/pkg/v3/types"
	"go.etcd.io/etcd/server/v3/etcdserver"
	"go.etcd.io/etcd/server/v3/storage"
	etcddir "go.etcd.io/etcd/server/v3/storage/datadir"
	"go.etcd.io/etcd/server/v3/storage/mvcc"

	"github.com/master/master/internal/datadir"
)

const (
	spaceInterval = time.Second
	// worthDefragmenting is the least waste for which requests are held up.
	worthDefragmenting datadir.Bytes = 64 << 20
	largestWrite       datadir.Bytes = 2 << 20
	// Members defragment in turns of this length, so that the others keep serving.
	defragmentTurn = 5 * time.Minute
)

// usage is how much room a member has.
type usage struct {
	size, inUse, quota datadir.Bytes
	free, minFree      datadir.Bytes
}

// needed is the free space below which writes are refused. Defragmenting writes
// a second copy of what is in use.
func (u usage) needed() datadir.Bytes { return u.minFree + u.inUse }

// nearQuota and roomAgain have margins, so that writes do not stop and start at a limit.
func (u usage) nearQuota() bool {
	return u.quota > 0 && u.size >= u.quota-max(u.quota/20, min(largestWrite, u.quota/2))
}

func (u usage) roomAgain() bool { return u.free >= u.needed()+u.minFree/10 && !u.nearQuota() }

func (u usage) fragmented() bool {
	least := worthDefragmenting
	if u.quota > 0 {
		least = min(least, u.quota/4)
	}
	return u.size-u.inUse > max(least, u.inUse)
}

// spaceKeeper defragments one member, and raises and clears its NOSPACE alarm.
// Under that alarm etcd serves reads and deletions, and refuses other writes.
// Routine compaction is the API server's, which needs writes for it.
type spaceKeeper struct {
	server  *etcdserver.EtcdServer
	dir     datadir.Dir
	minFree datadir.Bytes

	// reclaimed is the revision at which all possible space was last reclaimed.
	reclaimed int64
	// These keep either kind of work, which holds up requests, to a small share of the time.
	reclaimAfter, defragmentAfter time.Time
}

func (k *spaceKeeper) run(ctx context.Context, report func(error)) {
	for {
		problem := k.tend(ctx)
		if ctx.Err() != nil {
			return
		}
		report(problem)
		select {
		case <-ctx.Done():
			return
		case <-time.After(spaceInterval):
		}
	}
}

func (k *spaceKeeper) measure() (usage, error) {
	backend := k.server.Backend()
	u := usage{
		size: datadir.Bytes(backend.Size()), inUse: datadir.Bytes(backend.SizeInUse()),
		quota: datadir.Bytes(k.server.Cfg.QuotaBackendBytes), minFree: k.minFree,
	}
	if u.quota == 0 {
		u.quota = datadir.Bytes(storage.DefaultQuotaBytes)
	}
	var err error
	u.free, err = datadir.FreeSpace(k.dir.Etcd())
	return u, err
}

// tend returns what the operator should know.
func (k *spaceKeeper) tend(ctx context.Context) error {
	u, err := k.measure()
	if err != nil {
		return err
	}
	self := k.server.MemberID()
	alarmed := slices.ContainsFunc(k.server.Alarms(), func(alarm *etcdserverpb.AlarmMember) bool {
		return alarm.Alarm == etcdserverpb.AlarmType_NOSPACE && types.ID(alarm.MemberID) == self
	})
	switch {
	case alarmed:
		return k.makeRoom(ctx, u)
	case u.free < u.needed():
		return errors.Join(k.explain(u), k.setAlarm(ctx, self, etcdserverpb.AlarmRequest_ACTIVATE))
	case u.fragmented() && time.Now().After(k.defragmentAfter) && k.hasTurn():
		k.defragmentAfter = time.Now().Add(defragmentTurn)
		if err := k.server.Defragment(); err != nil {
			return fmt.Errorf("defragmenting: %w", err)
		}
	}
	return k.othersAlarms(ctx)
}

// removePartialDefragmentation frees what a killed process has left, which etcd does not.
func removePartialDefragmentation(dir datadir.Dir) {
	snap := etcddir.ToSnapDir(dir.Etcd())
	files, _ := os.ReadDir(snap) // etcd reports a bad directory
	for _, file := range files {
		if strings.HasPrefix(file.Name(), "db.tmp.") {
			os.Remove(filepath.Join(snap, file.Name()))
		}
	}
}

func (k *spaceKeeper) hasTurn() bool {
	members := k.server.Cluster().Members()
	turn := time.Now().Unix() / int64(defragmentTurn.Seconds())
	return len(members) > 0 && members[turn%int64(len(members))].ID == k.server.MemberID()
}

// makeRoom gives up all history if need be, and clears the alarm once it can.
func (k *spaceKeeper) makeRoom(ctx context.Context, u usage) error {
	if !u.roomAgain() {
		if err := k.reclaim(ctx, u); err != nil {
			return errors.Join(k.explain(u), fmt.Errorf("reclaiming space: %w", err))
		}
		var err error
		if u, err = k.measure(); err != nil {
			return err
		}
	}
	if !u.roomAgain() {
		return k.explain(u)
	}
	return k.setAlarm(ctx, k.server.MemberID(), etcdserverpb.AlarmRequest_DEACTIVATE)
}

func (k *spaceKeeper) reclaim(ctx context.Context, u usage) error {
	began, revision := time.Now(), k.server.KV().Rev()
	if revision == k.reclaimed || began.Before(k.reclaimAfter) || u.free <= u.inUse {
		return nil
	}
	defer func() { k.reclaimAfter = time.Now().Add(10 * time.Since(began)) }()
	_, err := k.server.Compact(ctx, &etcdserverpb.CompactionRequest{Revision: revision, Physical: true})
	if err != nil && !errors.Is(err, mvcc.ErrCompacted) {
		return err
	}
	if err := k.server.Defragment(); err != nil {
		return err
	}
	k.reclaimed = revision
	return nil
}

func (k *spaceKeeper) explain(u usage) error {
	if u.nearQuota() {
		return fmt.Errorf("writes are refused, because the database has reached its quota of %s; "+
			"delete objects, or raise etcd's quota-backend-bytes", u.quota)
	}
	return fmt.Errorf("writes are refused, because the disk of %s has too little free space; "+
		"make room for etcd.minFreeSpace (%s) and a second copy of the database (%s)", k.dir, u.minFree, u.inUse)
}

// othersAlarms clears those of members that are gone, as after a restore, and
// reports the rest.
func (k *spaceKeeper) othersAlarms(ctx context.Context) error {
	var errs []error
	for _, alarm := range k.server.Alarms() {
		member := k.server.Cluster().Member(types.ID(alarm.MemberID))
		switch {
		case alarm.Alarm == etcdserverpb.AlarmType_CORRUPT:
			errs = append(errs, errors.New("etcd has found its data corrupt; restore a snapshot"))
		case member == nil:
			errs = append(errs, k.setAlarm(ctx, types.ID(alarm.MemberID), etcdserverpb.AlarmRequest_DEACTIVATE))
		case member.ID != k.server.MemberID():
			errs = append(errs, fmt.Errorf("writes are refused, because the member %s is out of space; see `master status` there", member.Name))
		}
	}
	return errors.Join(errs...)
}

func (k *spaceKeeper) setAlarm(ctx context.Context, member types.ID, action etcdserverpb.AlarmRequest_AlarmAction) error {
	_, err := k.server.Alarm(ctx, &etcdserverpb.AlarmRequest{Action: action, MemberID: uint64(member), Alarm: etcdserverpb.AlarmType_NOSPACE})
	return err
}
