package adopt

import (
	"context"
	"fmt"
	"io"

	"github.com/master/master/internal/files/atomicfile"
	"github.com/master/master/internal/pki"
	"github.com/master/master/internal/storage/datadir"
	"github.com/master/master/internal/storage/membership"
	"github.com/master/master/pkg/config"
)

// step is one named part of an adoption.
type step struct {
	name, summary string
	run           func(ctx context.Context, dir datadir.Dir) error
}

// clusterSteps fill a staging directory, which then becomes the data directory's cluster
// in one rename. A run that is interrupted before that leaves nothing that a start would use.
func (p *Plan) clusterSteps() []step {
	steps := []step{{"keys", "copy the CAs and keys to " + p.Dir.PKI(), func(_ context.Context, dir datadir.Dir) error {
		return p.keys.write(pki.Store(dir.PKI()))
	}}}
	if p.source != nil {
		steps = append(steps, step{"etcd", fmt.Sprintf("copy %s to %s, as the only member", p.source.Database(), p.Dir.Etcd()), func(ctx context.Context, dir datadir.Dir) error {
			return p.data.Import(ctx, dir, membership.LocalName(dir))
		}})
	}
	return append(steps, step{"record", "record the cluster's version, datastore and address ranges", func(_ context.Context, dir datadir.Dir) error {
		return p.record(dir)
	}})
}

// configStep comes last. A start with this file and without the cluster would create an
// empty cluster at the old one's address.
func (p *Plan) configStep() step {
	return step{"config", "write " + p.Output, func(context.Context, datadir.Dir) error { return atomicfile.Write(p.Output, p.text) }}
}

// Apply takes the steps, and reports each one. It is safe to interrupt and to repeat.
func (p *Plan) Apply(ctx context.Context, out io.Writer) error {
	if p.Running != nil {
		return p.Running
	}
	lock, err := p.Dir.LockAsOwner()
	if err != nil {
		return err
	}
	defer lock.Release()
	// Only now is it certain what the directory holds.
	if _, err := lock.FinishReplacement(); err != nil {
		return err
	}
	if err := p.checkDataDir(); err != nil {
		return err
	}
	take := func(dir datadir.Dir, steps ...step) error {
		for _, s := range steps {
			fmt.Fprintf(out, "[%s] %s\n", s.name, s.summary)
			if err := s.run(ctx, dir); err != nil {
				return fmt.Errorf("the step %s failed: %w; kubeadm's files are unchanged, and this command can be repeated", s.name, err)
			}
		}
		return nil
	}
	displaced, err := lock.Replace(func(staging datadir.Dir) error {
		if err := take(staging, p.clusterSteps()...); err != nil {
			return err
		}
		return ctx.Err()
	})
	if err != nil {
		return err
	}
	if displaced != "" {
		fmt.Fprintf(out, "What the data directory held is kept in %s.\n", displaced)
	}
	return take(p.Dir, p.configStep())
}

// record writes the metadata. It has kubeadm's version, so that the first start of a newer
// master takes its snapshot before an upgrade.
func (p *Plan) record(dir datadir.Dir) error {
	identity := &datadir.Identity{Datastore: datadir.Embedded, EtcdPrefix: p.etcdPrefix(), ServiceCIDRs: p.config.ServiceCIDRs}
	if p.config.Origin("podCIDRs") != config.OriginDefault {
		identity.PodCIDRs = p.config.PodCIDRs
	}
	member := membership.LocalName(dir)
	return dir.UpdateMetadata(func(metadata *datadir.Metadata) {
		metadata.KubernetesVersion, metadata.HasClusterKeys, metadata.Identity = p.version, true, identity
		if p.source == nil {
			metadata.ExternalEtcd, identity.Datastore = true, datadir.External
		} else {
			metadata.HasDatastore, metadata.EtcdMember = true, member
		}
	})
}
