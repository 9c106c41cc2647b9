package etcd

import (
	"context"
	"expvar"
	"time"

	"go.etcd.io/etcd/server/v3/etcdserver"
	"go.etcd.io/raft/v3"
	"go.etcd.io/raft/v3/raftpb"
	"k8s.io/apimachinery/pkg/util/wait"
)

// campaignRetry is short, because the member waits only until it has applied its log.
const campaignRetry = 5 * time.Millisecond

// electItself spares a single member the election timeout, in which nobody else can call.
// It sends the message with which a leader hands over, and returns once there is a leader.
// If raft ignores the message, the timeout starts the election as usual.
func electItself(ctx context.Context, server *etcdserver.EtcdServer) {
	id := uint64(server.MemberID())
	_ = wait.PollUntilContextTimeout(ctx, campaignRetry, 2*server.Cfg.ElectionTimeout(), true, func(ctx context.Context) (bool, error) {
		if server.Lead() != 0 {
			return true, nil
		}
		// A campaign reads the entries that raft takes for unapplied, and panics if etcd has compacted them.
		if !hasAppliedLog(id) {
			return false, nil
		}
		return false, server.Process(ctx, &raftpb.Message{Type: raftpb.MsgTimeoutNow.Enum(), From: &id, To: &id})
	})
}

// hasAppliedLog reports whether a member's raft knows that every committed entry is applied.
// etcd shows raft's status only as an expvar, for the member that the process started last.
func hasAppliedLog(id uint64) bool {
	variable, ok := expvar.Get("raft.status").(expvar.Func)
	if !ok {
		return false
	}
	status, ok := variable.Value().(raft.Status)
	return ok && status.ID == id && status.Applied >= status.GetCommit()
}
