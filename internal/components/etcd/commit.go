package etcd

import (
	"bytes"
	"context"
	"time"

	"go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/server/v3/etcdserver"
	"google.golang.org/grpc"
)

const (
	// slowCommits is the longest that a single member keeps a change to a Lease out of its
	// database file. The change is durable at once, in the write-ahead log, and copying each
	// renewal to the database by itself would rewrite several pages.
	slowCommits = "5s"
	// promptCommit is etcd's own interval.
	promptCommit = 100 * time.Millisecond
	leasePrefix  = "/registry/leases/"
)

// committer copies all other writes to the database as soon as etcd would by default. A
// snapshot of a killed master is taken from the database file alone.
type committer struct {
	due chan struct{}
}

func newCommitter() committer { return committer{due: make(chan struct{}, 1)} }

func (c committer) intercept(ctx context.Context, request any, _ *grpc.UnaryServerInfo, handle grpc.UnaryHandler) (any, error) {
	response, err := handle(ctx, request)
	if needsPromptCommit(request) {
		select {
		case c.due <- struct{}{}:
		default:
		}
	}
	return response, err
}

// needsPromptCommit leaves out deletions, which etcd commits at once.
func needsPromptCommit(request any) bool {
	switch request := request.(type) {
	case *etcdserverpb.PutRequest:
		return true
	case *etcdserverpb.TxnRequest:
		return len(request.Compare) != 1 || !bytes.HasPrefix(request.Compare[0].Key, []byte(leasePrefix))
	}
	return false
}

// attach starts the commits. etcd waits for their end before it closes its database.
func (c committer) attach(server *etcdserver.EtcdServer) {
	server.GoAttach(func() {
		for {
			select {
			case <-server.StoppingNotify():
				return
			case <-c.due:
			}
			time.Sleep(promptCommit)
			// The commit covers the writes that were answered during the pause.
			select {
			case <-c.due:
			default:
			}
			server.Backend().ForceCommit()
		}
	})
}
