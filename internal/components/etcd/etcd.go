// Package etcd is the component that runs the embedded datastore.
package etcd

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"sync"
	"syscall"
	"time"

	"go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/server/v3/embed"
	"go.etcd.io/etcd/server/v3/etcdserver"
	etcddir "go.etcd.io/etcd/server/v3/storage/datadir"
	"google.golang.org/grpc"

	"github.com/master/master/internal/components"
	"github.com/master/master/internal/components/builtin"
	"github.com/master/master/internal/files/configfile"
	"github.com/master/master/internal/pki"
	"github.com/master/master/internal/storage/datadir"
	"github.com/master/master/internal/storage/datastore"
	"github.com/master/master/internal/storage/membership"
	"github.com/master/master/internal/supervisor"
	"github.com/master/master/pkg/component"
	"github.com/master/master/pkg/config"
)

// Name is the component's name.
const Name = "etcd"

// handOverTimeout bounds the leadership transfer when etcd stops.
const handOverTimeout = time.Second

// Options configure the embedded etcd.
type Options struct {
	config.Etcd
	Origins configfile.Origins
	Dir     datadir.Dir
	Peer    membership.Peer
}

// New returns the component.
func New(o Options) components.Component {
	s := &server{o}
	return components.Component{
		Name: Name, Certificates: []pki.Leaf{membership.PeerLeaf(o.Peer.Advertise.Addr().String())},
		Configure: func() (components.Plan, error) {
			settings := append(s.flags(), o.Origins.Arg("min-free-space", o.MinFreeSpace, "etcd.minFreeSpace"))
			if s.membership().Clustered {
				settings = append(settings, o.Origins.Arg("initial-advertise-peer-urls", o.Peer.URL(), "etcd.peerPort"))
			}
			return components.Plan{Settings: settings, Verify: s.verify, Run: s.run, Builtin: builtin.Plan{Stock: s.stock}}, nil
		},
	}
}

// server is the embedded etcd of a data directory.
type server struct{ Options }

func (s *server) run(ctx context.Context, attempt *supervisor.Attempt, host components.Host) error {
	if err := s.takeOver(ctx, attempt, host); err != nil || ctx.Err() != nil {
		return err
	}
	socket, err := s.Dir.SocketAddress(datastore.SocketName)
	if err != nil {
		return err
	}
	cfg, err := s.configure(host.EtcdLog, socket)
	if err != nil {
		return supervisor.Because(supervisor.ReasonConfig, err)
	}
	if err := attempt.Await(ctx, s.databaseIsFree); err != nil {
		return err
	}
	// Clear the dependency probe. From here on this attempt holds the database lock, so the
	// probe would always fail and suspend the timeouts.
	if err := attempt.Await(ctx, nil); err != nil {
		return err
	}
	if err := s.beginBootstrap(); err != nil {
		return err
	}
	removePartialDefragmentation(s.Dir)
	r, err := s.start(cfg, host)
	if err != nil {
		return err
	}
	return s.supervise(ctx, attempt, host, r)
}

// supervise looks after a running etcd until ctx ends or etcd fails, and then closes it.
func (s *server) supervise(ctx context.Context, attempt *supervisor.Attempt, host components.Host, r *running) error {
	defer s.closeUnlessOnlyCopy(ctx, host, r)
	return component.Parallel(ctx, r.purge,
		func(ctx context.Context) error {
			if err := s.becomeReady(ctx, attempt, r.Server); err != nil {
				return err
			}
			return s.maintain(ctx, attempt, host, r)
		},
		func(ctx context.Context) error { return s.awaitFailure(ctx, r.Etcd) })
}

// maintain watches etcd's files and its space until ctx ends.
func (s *server) maintain(ctx context.Context, attempt *supervisor.Attempt, host components.Host, r *running) error {
	space := &spaceManager{server: r.Server, dir: s.Dir, minFree: datadir.MustParseBytes(s.MinFreeSpace)}
	for ctx.Err() == nil {
		if r.guard.files.Load().follow() != nil {
			if err := s.awaitFiles(ctx, attempt, host, &r.guard); err != nil {
				return err
			}
			attempt.Running()
			continue
		}
		if problem := space.reconcile(ctx); ctx.Err() == nil {
			host.OnStorage(problem)
		}
		select {
		case <-ctx.Done():
		case <-time.After(spaceInterval):
		}
	}
	return nil
}

func (s *server) awaitFailure(ctx context.Context, server *embed.Etcd) (err error) {
	select {
	case <-ctx.Done():
		return nil
	case err = <-server.Err():
	case <-server.Server.StoppingNotify():
	}
	// If etcd stops before it is ready, its listeners fail too. Report the stop, which is the cause.
	select {
	case <-server.Server.StoppingNotify():
		return s.stoppedByItself(ctx)
	default:
		return err
	}
}

func (s *server) becomeReady(ctx context.Context, attempt *supervisor.Attempt, server *etcdserver.EtcdServer) error {
	if s.membership().Clustered {
		attempt.Waiting("needs a majority of the masters")
	} else {
		electItself(ctx, server)
	}
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-server.ReadyNotify():
	}
	if err := errors.Join(s.endBootstrap(), s.awaitPromotion(ctx, attempt, server)); err != nil {
		return err
	}
	attempt.SetHealthCheck(func(ctx context.Context) error {
		// The read is serializable so that it needs no quorum. A restart would not restore a
		// lost quorum.
		_, err := server.Range(ctx, &etcdserverpb.RangeRequest{Key: []byte("health"), Serializable: true})
		return err
	})
	attempt.Running()
	return nil
}

// stop stops etcd. It limits the leadership transfer, which stalls if the next leader is
// stopping too.
func stop(server *etcdserver.EtcdServer) {
	hardStop := time.AfterFunc(handOverTimeout, server.HardStop)
	defer hardStop.Stop()
	server.Stop()
}

// databaseIsFree fails while another program, or an earlier attempt that is slow to
// stop, holds the database's lock. etcd would block on that lock forever.
func (s *server) databaseIsFree(context.Context) error {
	path := etcddir.ToBackendFileName(s.Dir.Etcd())
	database, err := os.Open(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	defer database.Close()
	if err := syscall.Flock(int(database.Fd()), syscall.LOCK_EX|syscall.LOCK_NB); err != nil {
		return fmt.Errorf("%s is locked by another program, or by an earlier etcd that is still stopping: %w", path, err)
	}
	return nil
}

// clientServers are the gRPC servers that etcd starts for its clients.
type clientServers struct {
	mu      sync.Mutex
	servers []*grpc.Server
}

func (c *clientServers) add(server *grpc.Server) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.servers = append(c.servers, server)
}

func (c *clientServers) stop() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, server := range c.servers {
		server.Stop()
	}
}
