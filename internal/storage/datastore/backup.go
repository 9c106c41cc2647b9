package datastore

import (
	"context"
	"crypto/rand"
	"fmt"
	"io"
	"os"
	"strings"
	"syscall"
	"time"

	"go.etcd.io/etcd/api/v3/etcdserverpb"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/etcdutl/v3/snapshot"
	etcddir "go.etcd.io/etcd/server/v3/storage/datadir"
	"go.uber.org/zap"

	"github.com/master/master/internal/storage/datadir"
)

const (
	// answerTimeout outlasts a restart of etcd, and most defragmentations.
	answerTimeout = 30 * time.Second
	quorumTimeout = 3 * time.Second
	// minRevisionBump is more writes than a cluster makes between snapshots.
	minRevisionBump = 1_000_000_000
)

// NewLogSize is what etcd preallocates for a write-ahead log.
const NewLogSize datadir.Bytes = 128 << 20

// Size is the size of a directory's database file.
func Size(dir datadir.Dir) (datadir.Bytes, error) {
	info, err := os.Stat(etcddir.ToBackendFileName(dir.Etcd()))
	if err != nil {
		return 0, err
	}
	return datadir.Bytes(info.Size()), nil
}

// Copy writes a consistent copy of a directory's database, whether or
// not its etcd is running.
func Copy(ctx context.Context, dir datadir.Dir, out io.Writer) error {
	// A running etcd comes first, because the file may not be the one that it has open.
	if Serving(ctx, dir) {
		return streamDatabase(ctx, dir, out)
	}
	database, err := os.Open(etcddir.ToBackendFileName(dir.Etcd()))
	if err != nil {
		return err
	}
	defer database.Close()
	// An etcd that starts during the copy waits for this lock.
	if syscall.Flock(int(database.Fd()), syscall.LOCK_SH|syscall.LOCK_NB) == nil {
		_, err = io.Copy(out, database)
		return err
	}
	return streamDatabase(ctx, dir, out)
}

// Commit has a directory's running etcd write all that it has applied to its database file.
// Until then, the latest writes are only in its memory and its log, which Copy does not read.
func Commit(ctx context.Context, dir datadir.Dir) error {
	client, err := Dial(dir)
	if err != nil {
		return err
	}
	defer client.Close()
	// Hash begins with a commit. HashKV, which the client offers, does not.
	_, err = etcdserverpb.NewMaintenanceClient(client.ActiveConnection()).Hash(ctx, &etcdserverpb.HashRequest{})
	return err
}

func streamDatabase(ctx context.Context, dir datadir.Dir, out io.Writer) error {
	client, err := Dial(dir)
	if err != nil {
		return err
	}
	return stream(ctx, client, out, "see `master status`, or stop the master and save the snapshot while it is stopped")
}

// CopyExternal writes a consistent copy of the database of an etcd outside the process.
func CopyExternal(ctx context.Context, etcd datadir.EtcdClient, out io.Writer) error {
	client, err := DialExternal(etcd)
	if err != nil {
		return err
	}
	if err := stream(ctx, client, out, "start it"); err != nil {
		return fmt.Errorf("copying the etcd at %s: %w; a datastore that only imitates etcd must be backed up with its own tools", strings.Join(etcd.Servers, ", "), err)
	}
	return nil
}

// stream closes the client. remedy is for an etcd that does not answer.
func stream(ctx context.Context, client *clientv3.Client, out io.Writer, remedy string) error {
	defer client.Close()
	read := func(timeout time.Duration, options ...clientv3.OpOption) error {
		ctx, cancel := context.WithTimeout(ctx, timeout)
		defer cancel()
		_, err := client.Get(ctx, "health", options...)
		return err
	}
	if err := read(answerTimeout, clientv3.WithSerializable()); err != nil {
		return fmt.Errorf("etcd does not answer (%w); %s", err, remedy)
	}
	// A linearizable read brings a follower up to date. It fails without a quorum, and then
	// the local data is the best available.
	_ = read(quorumTimeout)
	response, err := client.SnapshotWithVersion(ctx)
	if err != nil {
		return err
	}
	defer response.Snapshot.Close()
	_, err = io.Copy(out, response.Snapshot)
	return err
}

// Check reads a copy from end to end, and returns its revision.
func Check(file string) (revision int64, err error) {
	defer containPanic(&err)
	status, err := snapshot.NewV3(zap.NewNop()).Status(file)
	return status.Revision, err
}

// Restore creates a single-member datastore in dir from a database copy at the given
// revision. dir must not have a datastore.
func Restore(file string, revision int64, dir datadir.Dir, member string) error {
	// Clients may have seen revisions that the snapshot lacks, including those after an
	// earlier restore. The current time in microseconds is greater than all of them.
	return restore(file, dir, member, uint64(max(minRevisionBump, time.Now().UnixMicro()-revision)))
}

func restore(file string, dir datadir.Dir, member string, revisionBump uint64) (err error) {
	defer containPanic(&err)
	return snapshot.NewV3(zap.NewNop()).Restore(snapshot.RestoreConfig{
		SnapshotPath: file, OutputDataDir: dir.Etcd(), Name: member,
		PeerURLs: []string{SinglePeerURL.String()}, InitialCluster: member + "=" + SinglePeerURL.String(),
		// A random token gives a new cluster ID, so that members of the old cluster cannot connect.
		InitialClusterToken: rand.Text(),
		// A copy of a stopped etcd lacks etcd's trailing hash. The archive has its own checksum.
		SkipHashCheck: true,
		RevisionBump:  revisionBump,
		MarkCompacted: revisionBump > 0,
	})
}

// containPanic turns a panic, which is how etcd reports a damaged database, into an error.
func containPanic(err *error) {
	if value := recover(); value != nil {
		*err = fmt.Errorf("%v", value)
	}
}
