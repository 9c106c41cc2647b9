// Package claim acquires the data directory and the ports, which a process holds for its
// whole life, and prepares the directory. A failure here stops the start, because a
// retry would not fix it.
package claim

import (
	"context"
	"fmt"
	"log/slog"
	"net"
	"strconv"

	"k8s.io/client-go/rest"

	"github.com/master/master/internal/election"
	"github.com/master/master/internal/kube/clientconfig"
	"github.com/master/master/internal/pki/credentials"
	"github.com/master/master/internal/process/control"
	"github.com/master/master/internal/process/sandbox"
	"github.com/master/master/internal/process/secureport"
	"github.com/master/master/internal/storage/datadir"
	"github.com/master/master/internal/storage/snapshot"
	"github.com/master/master/internal/upstream/version"
	"github.com/master/master/internal/wiring"
)

// Options configure Take.
type Options struct {
	Spec *wiring.Spec
	Log  *slog.Logger
	// SecurePort may have the previous process's socket.
	SecurePort *secureport.Port
	// TakeSnapshot saves the data before an upgrade.
	TakeSnapshot func(context.Context, snapshot.Reason) error
}

// Claim is what a process holds until it ends.
type Claim struct {
	Status, Control net.Listener
	// Process issues the holder identities of the process's terms.
	Process *election.Process
	// Cluster is the process's own access to the API server, or nil if it has none.
	Cluster *rest.Config

	lock *datadir.Lock
}

// Take claims the directory and the ports, and prepares the directory.
func Take(ctx context.Context, o Options) (_ *Claim, err error) {
	spec, cfg, c := o.Spec, o.Spec.Config, &Claim{}
	if c.lock, err = spec.Dir.Lock(); err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			c.Release()
		}
	}()
	if !spec.RunsAPIServer() {
		o.SecurePort.Refuse()
	} else if !o.SecurePort.Inherit(net.JoinHostPort(net.ParseIP(cfg.BindAddress).String(), strconv.Itoa(cfg.SecurePort))) {
		if err := CheckSecurePort(ctx, spec); err != nil {
			return nil, err
		}
	}
	if c.Status, err = Listen(ctx, cfg.BindAddress, cfg.StatusPort, "--status-port"); err != nil {
		return nil, err
	}
	if err := o.prepareDirectory(ctx, c.lock); err != nil {
		return nil, err
	}
	if c.Control, err = control.Listen(ctx, spec.Dir); err != nil {
		return nil, err
	}
	if c.Process, err = recordProcess(spec, c.lock); err != nil {
		return nil, err
	}
	c.Cluster, err = connect(spec)
	return c, err
}

// Release gives up the ports and the directory.
func (c *Claim) Release() {
	for _, listener := range []net.Listener{c.Status, c.Control} {
		if listener != nil {
			listener.Close()
		}
	}
	c.lock.Release()
}

func (o Options) prepareDirectory(ctx context.Context, lock *datadir.Lock) error {
	spec := o.Spec
	if displaced, err := lock.FinishReplacement(); err != nil {
		return fmt.Errorf("finishing an interrupted restore or join: %w", err)
	} else if displaced != "" {
		o.Log.Warn("Finished an interrupted restore or join", "displaced", displaced)
	}
	if err := spec.Dir.CheckRecorded(); err != nil {
		return err
	}
	if err := CheckIdentity(spec); err != nil {
		return err
	}
	if err := CheckExternalEtcd(ctx, spec); err != nil {
		return err
	}
	o.Log.Info("Starting", "kubernetes", version.Kubernetes(), "dataDir", string(spec.Dir))
	for _, notice := range spec.Notices {
		o.Log.Warn(notice)
	}
	if err := sandbox.CheckProcess(spec); err != nil {
		o.Log.Warn("A configured path cannot be written", "err", err)
	}
	if err := o.joinIfAsked(ctx, lock); err != nil {
		return err
	}
	if err := o.prepareUpgrade(ctx); err != nil {
		return err
	}
	metadata, err := spec.Dir.ReadMetadata()
	if err != nil {
		return err
	}
	if spec.HasKeys() && !metadata.HasClusterKeys {
		o.Log.Info("First start: creating certificate authorities, keys and kubeconfigs")
	}
	return Provision(spec)
}

// recordProcess notes this process in the directory, and learns which earlier ones are dead.
func recordProcess(spec *wiring.Spec, lock *datadir.Lock) (*election.Process, error) {
	metadata, err := spec.Dir.ReadMetadata()
	if err != nil {
		return nil, err
	}
	id := election.NewProcessID()
	dead, err := lock.RecordProcess(id, spec.RunsEtcd() && spec.RunsAPIServer() && !metadata.Membership.Clustered)
	return election.NewProcess(id, dead), err
}

func connect(spec *wiring.Spec) (*rest.Config, error) {
	kubeconfig := string(spec.Config.Kubeconfig)
	switch {
	case spec.HasKeys():
		kubeconfig = credentials.SupervisorKubeconfig(spec.Dir)
	case !spec.UsesOtherAPIServer():
		return nil, nil
	}
	cluster, err := clientconfig.LoadKubeconfig(kubeconfig)
	if err != nil {
		return nil, err
	}
	cluster.QPS, cluster.UserAgent = -1, "master"
	return cluster, nil
}
