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

	"github.com/master/master/internal/storage/datadir"
)

const (
	spaceInterval = time.Second
	// worthDefragmenting is the least unused space that justifies a defragmentation, which
	// blocks requests.
	worthDefragmenting datadir.Bytes = 64 << 20
	largestWrite       datadir.Bytes = 2 << 20
	// Members defragment in turns of this length, so that the others keep serving.
	defragmentTurn = 5 * time.Minute
)

// usage describes a member's database size and free disk space.
type usage struct {
	size, inUse, quota datadir.Bytes
	free, minFree      datadir.Bytes
}

// needed is the free space below which writes are refused. Defragmenting writes
// a second copy of what is in use.
func (u usage) needed() datadir.Bytes { return u.minFree + u.inUse }

// nearQuota and roomAgain have margins, so that the alarm does not flap at a limit.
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

// spaceManager defragments one member, and raises and clears its NOSPACE alarm. Under
// that alarm etcd serves reads and deletions, and refuses other writes. The API server
// does the routine compaction, but cannot do so while writes are refused.
type spaceManager struct {
	server  *etcdserver.EtcdServer
	dir     datadir.Dir
	minFree datadir.Bytes

	// reclaimed is the revision at which all possible space was last reclaimed.
	reclaimed int64
	// Reclaiming and defragmenting block requests, so these times limit how often each runs.
	reclaimAfter, defragmentAfter time.Time
}

func (m *spaceManager) measure() (usage, error) {
	backend := m.server.Backend()
	u := usage{
		size: datadir.Bytes(backend.Size()), inUse: datadir.Bytes(backend.SizeInUse()),
		quota: datadir.Bytes(m.server.Cfg.QuotaBackendBytes), minFree: m.minFree,
	}
	if u.quota == 0 {
		u.quota = datadir.Bytes(storage.DefaultQuotaBytes)
	}
	var err error
	u.free, err = datadir.FreeSpace(m.dir.Etcd())
	return u, err
}

// reconcile checks the space once, and returns any problem to report to the operator.
func (m *spaceManager) reconcile(ctx context.Context) error {
	u, err := m.measure()
	if err != nil {
		return err
	}
	self := m.server.MemberID()
	alarmed := slices.ContainsFunc(m.server.Alarms(), func(alarm *etcdserverpb.AlarmMember) bool {
		return alarm.Alarm == etcdserverpb.AlarmType_NOSPACE && types.ID(alarm.MemberID) == self
	})
	switch {
	case alarmed:
		return m.makeRoom(ctx, u)
	case u.free < u.needed():
		return errors.Join(m.explain(u), m.setAlarm(ctx, self, etcdserverpb.AlarmRequest_ACTIVATE))
	case u.fragmented() && time.Now().After(m.defragmentAfter) && m.hasTurn():
		m.defragmentAfter = time.Now().Add(defragmentTurn)
		if err := m.server.Defragment(); err != nil {
			return fmt.Errorf("defragmenting: %w", err)
		}
	}
	return m.othersAlarms(ctx)
}

// removePartialDefragmentation deletes the temporary files of an interrupted
// defragmentation, which etcd leaves behind.
func removePartialDefragmentation(dir datadir.Dir) {
	snap := etcddir.ToSnapDir(dir.Etcd())
	files, _ := os.ReadDir(snap) // etcd reports a bad directory
	for _, file := range files {
		if strings.HasPrefix(file.Name(), "db.tmp.") {
			os.Remove(filepath.Join(snap, file.Name()))
		}
	}
}

func (m *spaceManager) hasTurn() bool {
	members := m.server.Cluster().Members()
	turn := time.Now().Unix() / int64(defragmentTurn.Seconds())
	return len(members) > 0 && members[turn%int64(len(members))].ID == m.server.MemberID()
}

// makeRoom compacts all history if necessary, and clears the alarm once there is enough space.
func (m *spaceManager) makeRoom(ctx context.Context, u usage) error {
	if !u.roomAgain() {
		if err := m.reclaim(ctx, u); err != nil {
			return errors.Join(m.explain(u), fmt.Errorf("reclaiming space: %w", err))
		}
		var err error
		if u, err = m.measure(); err != nil {
			return err
		}
	}
	if !u.roomAgain() {
		return m.explain(u)
	}
	return m.setAlarm(ctx, m.server.MemberID(), etcdserverpb.AlarmRequest_DEACTIVATE)
}

func (m *spaceManager) reclaim(ctx context.Context, u usage) error {
	began, revision := time.Now(), m.server.KV().Rev()
	if revision == m.reclaimed || began.Before(m.reclaimAfter) || u.free <= u.inUse {
		return nil
	}
	defer func() { m.reclaimAfter = time.Now().Add(10 * time.Since(began)) }()
	_, err := m.server.Compact(ctx, &etcdserverpb.CompactionRequest{Revision: revision, Physical: true})
	if err != nil && !errors.Is(err, mvcc.ErrCompacted) {
		return err
	}
	if err := m.server.Defragment(); err != nil {
		return err
	}
	m.reclaimed = revision
	return nil
}

func (m *spaceManager) explain(u usage) error {
	if u.nearQuota() {
		return fmt.Errorf("writes are refused, because the database has reached its quota of %s; "+
			"delete objects, or raise etcd's quota-backend-bytes", u.quota)
	}
	return fmt.Errorf("writes are refused, because the disk of %s has too little free space; "+
		"make room for etcd.minFreeSpace (%s) and a second copy of the database (%s)", m.dir.Etcd(), u.minFree, u.inUse)
}

// othersAlarms clears the alarms of members that no longer exist, as after a restore,
// and reports the remaining alarms.
func (m *spaceManager) othersAlarms(ctx context.Context) error {
	var errs []error
	for _, alarm := range m.server.Alarms() {
		member := m.server.Cluster().Member(types.ID(alarm.MemberID))
		switch {
		case alarm.Alarm == etcdserverpb.AlarmType_CORRUPT:
			errs = append(errs, errors.New("etcd has found its data corrupt; restore a snapshot"))
		case member == nil:
			errs = append(errs, m.setAlarm(ctx, types.ID(alarm.MemberID), etcdserverpb.AlarmRequest_DEACTIVATE))
		case member.ID != m.server.MemberID():
			errs = append(errs, fmt.Errorf("writes are refused, because the member %s is out of space; see `master status` there", member.Name))
		}
	}
	return errors.Join(errs...)
}

func (m *spaceManager) setAlarm(ctx context.Context, member types.ID, action etcdserverpb.AlarmRequest_AlarmAction) error {
	_, err := m.server.Alarm(ctx, &etcdserverpb.AlarmRequest{Action: action, MemberID: uint64(member), Alarm: etcdserverpb.AlarmType_NOSPACE})
	return err
}
