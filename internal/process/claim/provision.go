package claim

import (
	"github.com/master/master/internal/files/atomicfile"
	"github.com/master/master/internal/storage/datadir"
	"github.com/master/master/internal/storage/membership"
	"github.com/master/master/internal/storage/snapshot"
	"github.com/master/master/internal/upstream/version"
	"github.com/master/master/internal/wiring"
)

// Provision makes the data directory fit a spec. It creates the keys on the first
// start, issues the credentials that are missing or out of date, and records the
// configuration. The caller must hold the directory's lock.
func Provision(spec *wiring.Spec) error {
	metadata, err := spec.Dir.ReadMetadata()
	if err != nil {
		return err
	}
	if spec.RunsAPIServer() {
		if !metadata.HasClusterKeys {
			if err := spec.PKI().CreateRoots(); err != nil {
				return err
			}
		}
		if err := spec.Issuer().Renew(); err != nil {
			return err
		}
	}
	if spec.HoldsData() {
		if err := provisionIdentity(spec); err != nil {
			return err
		}
	}
	var configFiles []string
	if spec.RunsEtcd() {
		var text []byte
		if text, configFiles, err = snapshot.EncodeConfig(spec.Given, spec.Components.Files()); err != nil {
			return err
		}
		if err := atomicfile.Write(spec.Dir.LastConfig(), text); err != nil {
			return err
		}
	}
	member := membership.LocalName(spec.Dir)
	return spec.Dir.UpdateMetadata(func(metadata *datadir.Metadata) {
		if spec.RunsAPIServer() {
			metadata.HasClusterKeys, metadata.Endpoint = true, spec.EndpointURL
		}
		if spec.RunsEtcd() {
			metadata.EtcdMember, metadata.ConfigFiles, metadata.Snapshots = member, configFiles, snapshot.Directory(spec.Config)
		}
		if spec.HoldsData() {
			metadata.ExternalEtcd = !spec.RunsEtcd()
		}
		// A process that leaves the directory's data alone has not upgraded it.
		if spec.HoldsData() || !metadata.HasClusterKeys && !metadata.HasDatastore {
			metadata.KubernetesVersion = version.Kubernetes()
		}
		metadata.Kubeconfig = string(spec.Config.Kubeconfig)
	})
}
