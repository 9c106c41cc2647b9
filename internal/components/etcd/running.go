package etcd

import (
	"context"
	"fmt"
	"sync"

	"go.etcd.io/etcd/server/v3/embed"
	"google.golang.org/grpc"

	"github.com/master/master/internal/components"
	"github.com/master/master/internal/supervisor"
	"github.com/master/master/internal/upstream/exits"
)

// running is an etcd that has started.
type running struct {
	*embed.Etcd
	clients clientServers
	guard   guard
	purger
}

// leftover is what an attempt could not clear up. One of its fields is set.
type leftover struct {
	// onlyCopy is an etcd that still runs, because its files are lost.
	onlyCopy *running
	// failedStart is why a start failed that left the database locked.
	failedStart error
}

// leftovers holds a leftover under its Host.Process. It is global because a reload
// replaces the component.
var leftovers sync.Map

// start starts etcd, with a guard in front of it.
func (s *server) start(cfg *embed.Config, host components.Host) (*running, error) {
	r := &running{purger: takeOverPurging(cfg, host.EtcdLog)}
	commits, interceptors := newCommitter(), []grpc.UnaryServerInterceptor{r.guard.intercept}
	defersRenewals := s.defersRenewals(s.membership().Clustered)
	if defersRenewals {
		interceptors = append(interceptors, commits.intercept)
	}
	cfg.ServiceRegister = r.clients.add
	cfg.GRPCAdditionalServerOptions = append(cfg.GRPCAdditionalServerOptions, grpc.ChainUnaryInterceptor(interceptors...))
	err := <-exits.Go(func() (err error) {
		r.Etcd, err = embed.StartEtcd(cfg)
		return err
	})
	if err != nil {
		if s.membership().InitialCluster != "" {
			err = fmt.Errorf("joining the cluster: %w; if the cluster has dropped this unfinished join, start with a new join file", err)
		} else {
			err = fmt.Errorf("starting etcd in %s: %w", s.Dir.Etcd(), err)
		}
		leftovers.Store(host.Process, leftover{failedStart: err})
		return nil, err
	}
	if defersRenewals {
		commits.attach(r.Server)
	}
	files, err := newDataFiles(s.Dir, func() func() {
		reads := r.Server.Backend().ReadTx()
		reads.RLock()
		return reads.RUnlock
	})
	if err != nil {
		r.close()
		return nil, err
	}
	r.guard.files.Store(files)
	return r, nil
}

// close stops etcd. Close alone would wait seconds for open watches, and for ever on a
// server that never became ready.
func (r *running) close() {
	r.clients.stop()
	stop(r.Server)
	r.Close()
}

// closeUnlessOnlyCopy closes etcd, unless it is a single member whose files are lost. That
// etcd is left for the next attempt, so that a reload or a restart cannot destroy the data.
func (s *server) closeUnlessOnlyCopy(ctx context.Context, host components.Host, r *running) {
	select {
	case <-r.Server.StoppingNotify():
	default:
		if r.guard.lost() != nil && !s.membership().Clustered {
			// The next attempt may begin before a slow rescue has ended.
			leftovers.Store(host.Process, leftover{onlyCopy: r})
			r.guard.rescueAtEnd(ctx, host)
			return
		}
	}
	r.close()
}

// takeOver deals with what the previous attempt left. Unless ctx has ended, a nil result
// means that a new etcd may start.
func (s *server) takeOver(ctx context.Context, attempt *supervisor.Attempt, host components.Host) error {
	stored, found := leftovers.LoadAndDelete(host.Process)
	if !found {
		return nil
	}
	left := stored.(leftover)
	if r := left.onlyCopy; r != nil {
		defer s.closeUnlessOnlyCopy(ctx, host, r)
		return s.awaitFiles(ctx, attempt, host, &r.guard)
	}
	// etcd does not close its database on every path out of a failed start.
	if s.databaseIsFree(ctx) != nil {
		leftovers.Store(host.Process, left)
		return fmt.Errorf("%w; after correcting that, restart master, because the failed start has kept the database open", left.failedStart)
	}
	return nil
}
