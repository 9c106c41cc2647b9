package claim

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"reflect"
	"slices"
	"strings"

	"github.com/master/master/internal/components/apiserver"
	"github.com/master/master/internal/storage/datadir"
	"github.com/master/master/internal/wiring"
	"github.com/master/master/pkg/config"
	"github.com/master/master/pkg/controllers"
)

// recordedIdentity returns the identity of a directory's cluster. If an earlier release
// wrote the directory or its snapshot, the identity is derived from what that recorded.
func recordedIdentity(dir datadir.Dir, metadata datadir.Metadata) (datadir.Identity, error) {
	switch {
	case metadata.Identity != nil:
		return *metadata.Identity, nil
	case metadata.HasClusterKeys && metadata.ExternalEtcd:
		// The last configuration is not written for an external etcd, so it would be stale.
		return datadir.Identity{Datastore: datadir.External}, nil
	case !metadata.HasClusterKeys || !metadata.HasDatastore:
		return datadir.Identity{}, nil
	}
	if _, err := os.Stat(dir.LastConfig()); errors.Is(err, fs.ErrNotExist) {
		return datadir.Identity{Datastore: datadir.Embedded}, nil
	}
	cfg, err := config.Load(dir.LastConfig())
	if cfg == nil {
		return datadir.Identity{}, fmt.Errorf("reading the cluster's address ranges: %w; if that file is damaged, delete it", err)
	}
	ran := func(name string) bool {
		named := func(names []string) bool { return slices.Contains(wiring.ExpandNames(cfg, names), name) }
		return !named(cfg.Without) && (len(cfg.Components) == 0 || named(cfg.Components) || named(cfg.With))
	}
	if !ran(apiserver.Name) {
		return datadir.Identity{Datastore: datadir.Embedded}, nil
	}
	if ranges, found := cfg.APIServer.Args.Last("service-cluster-ip-range"); found {
		cfg.ServiceCIDRs = strings.Split(ranges.Value, ",")
	}
	if ranges, found := cfg.Controllers.Args.Last("cluster-cidr"); found {
		cfg.PodCIDRs = strings.Split(ranges.Value, ",")
		cfg.SetOrigin("podCIDRs", ranges.Origin)
	}
	return identityFrom(cfg, true, ran(controllers.Name)), nil
}

// updateIdentity changes the recorded identity. The caller must hold the directory's lock.
func updateIdentity(dir datadir.Dir, change func(*datadir.Identity)) error {
	metadata, err := dir.ReadMetadata()
	if err != nil {
		return err
	}
	before, err := recordedIdentity(dir, metadata)
	if err != nil {
		return err
	}
	after := before
	if change(&after); metadata.Identity != nil && reflect.DeepEqual(before, after) {
		return nil
	}
	return dir.UpdateMetadata(func(metadata *datadir.Metadata) {
		metadata.Identity = cmp.Or(metadata.Identity, &before)
		change(metadata.Identity)
	})
}

// provisionIdentity stores a derived identity before the last configuration is replaced.
// It also takes back any range that the spec contradicts. Only the undoing of a reload
// gets here with such a spec, because everything else has passed CheckIdentity.
func provisionIdentity(spec *wiring.Spec) error {
	wanted := identityOf(spec)
	return updateIdentity(spec.Dir, func(identity *datadir.Identity) {
		if !spec.HasKeys() {
			return
		}
		parts, _ := contradictions(*identity, wanted)
		if slices.Contains(parts, partServiceCIDRs) {
			identity.ServiceCIDRs = wanted.ServiceCIDRs
		}
		if slices.Contains(parts, partPodCIDRs) {
			identity.PodCIDRs = wanted.PodCIDRs
		}
	})
}

// Working describes a process whose API server is ready.
type Working struct {
	// ClusterUID is the UID of the namespace kube-system. Only an external etcd needs it.
	ClusterUID string
	// PodCIDRs is set unless the process's controllers have yet to accept the pod ranges.
	PodCIDRs bool
}

// RecordWorking records the settings of a spec that have now worked.
func RecordWorking(spec *wiring.Spec, working Working) error {
	// Once etcd.servers has worked, a split etcd unit is an external etcd like any other.
	if metadata, _ := spec.Dir.ReadMetadata(); metadata.EtcdUnit != "" && !spec.OwnsEtcd() {
		if err := spec.Dir.UpdateMetadata(func(metadata *datadir.Metadata) { metadata.EtcdUnit = "" }); err != nil {
			return err
		}
	}
	wanted := identityOf(spec)
	return updateIdentity(spec.Dir, func(identity *datadir.Identity) {
		identity.Datastore, identity.EtcdPrefix, identity.ServiceCIDRs = wanted.Datastore, wanted.EtcdPrefix, wanted.ServiceCIDRs
		identity.ClusterUID = cmp.Or(identity.ClusterUID, working.ClusterUID)
		if working.PodCIDRs && len(wanted.PodCIDRs) > 0 {
			identity.PodCIDRs = wanted.PodCIDRs
		}
	})
}

// AllowChange erases some of IdentityParts from the record, so that the next start that
// works decides them. The caller must hold the directory's lock.
func AllowChange(dir datadir.Dir, parts []string) error {
	return updateIdentity(dir, func(identity *datadir.Identity) {
		if slices.Contains(parts, partDatastore) {
			identity.Datastore, identity.EtcdPrefix, identity.ClusterUID = "", "", ""
		}
		if slices.Contains(parts, partServiceCIDRs) {
			identity.ServiceCIDRs = nil
		}
		if slices.Contains(parts, partPodCIDRs) {
			identity.PodCIDRs = nil
		}
	})
}
