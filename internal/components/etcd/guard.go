package etcd

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"go.etcd.io/etcd/api/v3/etcdserverpb"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/master/master/internal/components"
	"github.com/master/master/internal/supervisor"
)

const (
	rescueRetry = 10 * time.Second
	// lastRescueTimeout is longer than the supervisor waits, so that only the end of the
	// process cuts the last rescue short.
	lastRescueTimeout = time.Minute
)

// errLost tells clients why they are refused. It names no path, because any client may see it.
var errLost = status.Error(codes.FailedPrecondition, "etcd's files have been deleted, moved or replaced, so writes are refused; see `master status`")

// guard protects the data of an etcd whose files are gone from the data directory.
type guard struct {
	// files is nil until etcd has opened its files.
	files atomic.Pointer[dataFiles]

	// rescued is set once a snapshot holds all that was acknowledged before the current loss.
	rescued atomic.Bool
}

// lost names a file that is lost, if there is one.
func (g *guard) lost() error {
	if files := g.files.Load(); files != nil {
		return files.check()
	}
	return nil
}

// intercept refuses writes while a file is lost. It checks after a write too, so that a
// write which went to a deleted file is never acknowledged.
func (g *guard) intercept(ctx context.Context, request any, _ *grpc.UnaryServerInfo, handler grpc.UnaryHandler) (any, error) {
	switch request := request.(type) {
	case *etcdserverpb.PutRequest, *etcdserverpb.DeleteRangeRequest, *etcdserverpb.TxnRequest, *etcdserverpb.CompactionRequest,
		*etcdserverpb.LeaseGrantRequest, *etcdserverpb.LeaseRevokeRequest, *etcdserverpb.DefragmentRequest:
	case *etcdserverpb.RangeRequest:
		// The API server's health checks read PREFIX/health. Refusing that read fails its
		// /readyz, while reads of objects go on, unless an object is named health.
		if !bytes.HasSuffix(request.Key, []byte("/health")) {
			return handler(ctx, request)
		}
	default:
		return handler(ctx, request)
	}
	if g.lost() != nil {
		return nil, errLost
	}
	response, err := handler(ctx, request)
	if err == nil && g.lost() != nil {
		return nil, errLost
	}
	return response, err
}

// awaitFiles reports a loss and rescues the data. It returns nil when the files are back
// or ctx ends.
func (s *server) awaitFiles(ctx context.Context, attempt *supervisor.Attempt, host components.Host, g *guard) error {
	var failure error
	var nextRescue time.Time
	for lost := g.lost(); lost != nil; lost = g.lost() {
		// A component that is not Running fails /readyz, and takes no scheduled snapshot that
		// would prune an older one.
		attempt.Waiting("refuses writes, because " + lost.Error())
		host.OnStorage(explainLoss(lost, g.rescued.Load(), failure))
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(spaceInterval):
		}
		if g.rescued.Load() || time.Now().Before(nextRescue) || g.lost() == nil {
			continue
		}
		failure, nextRescue = host.RescueData(ctx), time.Now().Add(rescueRetry)
		g.rescued.Store(failure == nil)
		// A member must not vote with a log that is gone. It stops once the data is safe, in
		// a snapshot or with two other voters.
		if member := s.membership(); member.Clustered && (failure == nil || len(member.Peers) >= 2) {
			host.OnStorage(nil)
			return fmt.Errorf("%w; put the files back, or remove this member and join it afresh. `master snapshot list` shows whether a rescue snapshot was saved", lost)
		}
	}
	g.rescued.Store(false)
	return nil
}

func explainLoss(lost error, rescued bool, failure error) error {
	const remedy = "If you moved the files, move them back and writes resume. Otherwise"
	if rescued {
		return fmt.Errorf("writes are refused, because %w. The data is saved in the newest rescue snapshot in `master snapshot list`. "+
			"%s stop master, run `master snapshot restore` with that file, and start it", lost, remedy)
	}
	return errors.Join(fmt.Errorf("writes are refused, because %w. Do not stop master yet: the running etcd may have the only copy. "+
		"%s run `master snapshot save FILE`, stop master, run `master snapshot restore FILE`, and start it", lost, remedy), failure)
}

// rescueAtEnd tries once more to save the data, because the process may be about to end.
func (g *guard) rescueAtEnd(ctx context.Context, host components.Host) {
	if !g.rescued.Load() {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), lastRescueTimeout)
		defer cancel()
		g.rescued.Store(host.RescueData(ctx) == nil)
	}
}
