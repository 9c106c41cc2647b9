package claim

import (
	"path/filepath"
	"slices"

	"github.com/master/master/internal/components/apiserver"
	"github.com/master/master/internal/components/etcd"
	"github.com/master/master/internal/files/atomicfile"
	"github.com/master/master/internal/storage/datadir"
	"github.com/master/master/internal/storage/membership"
	"github.com/master/master/internal/storage/snapshot"
	"github.com/master/master/internal/upstream/version"
	"github.com/master/master/internal/wiring"
	"github.com/master/master/pkg/config"
)

// Provision makes the data directory fit a spec. It creates the keys on the first
// start, issues the credentials that are missing or out of date, and records the
// configuration. The caller must hold the directory's lock.
func Provision(spec *wiring.Spec) error {
	metadata, err := spec.Dir.ReadMetadata()
	if err != nil {
		return err
	}
	if spec.HasKeys() {
		if !metadata.HasClusterKeys {
			if err := spec.PKI().CreateRoots(); err != nil {
				return err
			}
		}
		if err := spec.Issuer().Renew(); err != nil {
			return err
		}
		if err := spec.Units().RecordEarlier(metadata.Endpoint); err != nil {
			return err
		}
	}
	var configFiles []string
	if spec.HoldsData() {
		if err := provisionIdentity(spec); err != nil {
			return err
		}
		var text []byte
		if text, configFiles, err = snapshot.EncodeConfig(withEmbeddedEtcd(spec), spec.Components.Files()); err != nil {
			return err
		}
		if err := atomicfile.Write(spec.Dir.LastConfig(), text); err != nil {
			return err
		}
	}
	member := membership.LocalName(spec.Dir)
	return spec.Dir.UpdateMetadata(func(metadata *datadir.Metadata) {
		if spec.HasKeys() {
			metadata.HasClusterKeys, metadata.Endpoint = true, spec.EndpointURL
		}
		if spec.HoldsData() {
			metadata.EtcdMember, metadata.ConfigFiles, metadata.Snapshots = member, configFiles, snapshot.Directory(spec.Config)
			metadata.SnapshotRecipients = spec.Config.Snapshots.Recipients
			metadata.ExternalEtcd, metadata.EtcdClient = !spec.RunsEtcd(), etcdClient(spec)
		}
		// A process that leaves the directory's data alone has not upgraded it.
		if spec.HoldsData() || !metadata.HasClusterKeys && !metadata.HasDatastore {
			metadata.KubernetesVersion = version.Kubernetes()
		}
		metadata.Kubeconfig = string(spec.Config.Kubeconfig)
	})
}

// withEmbeddedEtcd returns the configuration for a restored snapshot, whose data is always embedded.
func withEmbeddedEtcd(spec *wiring.Spec) *config.Config {
	if spec.RunsEtcd() {
		return spec.Given
	}
	cfg := *spec.Given
	cfg.Etcd.Servers, cfg.Etcd.CAFile, cfg.Etcd.CertFile, cfg.Etcd.KeyFile = nil, "", "", ""
	cfg.APIServer.Args = cfg.APIServer.Args.Without(apiserver.EtcdClientFlags...)
	cfg.Without = slices.DeleteFunc(wiring.ExpandNames(&cfg, cfg.Without), func(name string) bool { return name == etcd.Name })
	if slices.Contains(cfg.Components, apiserver.Name) {
		cfg.With = append(slices.Clone(cfg.With), etcd.Name)
	}
	return &cfg
}

// etcdClient has absolute paths, because a command may run in any working directory.
func etcdClient(spec *wiring.Spec) datadir.EtcdClient {
	client := spec.EtcdClient()
	for _, file := range []*string{&client.CAFile, &client.CertFile, &client.KeyFile} {
		if absolute, err := filepath.Abs(*file); err == nil && *file != "" {
			*file = absolute
		}
	}
	return client
}
