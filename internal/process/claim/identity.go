package claim

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"path"
	"slices"
	"strings"

	"github.com/master/master/internal/components/apiserver"
	"github.com/master/master/internal/files/shell"
	"github.com/master/master/internal/storage/datadir"
	"github.com/master/master/internal/wiring"
	"github.com/master/master/pkg/config"
	"github.com/master/master/pkg/controllers"
)

// The parts of a cluster's identity, as `master allow-change` names them.
const (
	partDatastore    = "datastore"
	partServiceCIDRs = "serviceCIDRs"
	partPodCIDRs     = "podCIDRs"
)

// IdentityParts lists what AllowChange accepts.
var IdentityParts = []string{partDatastore, partServiceCIDRs, partPodCIDRs}

// CheckIdentity fails if a spec contradicts the cluster that its directory holds. It
// writes nothing and contacts nothing. A contradiction matches wiring.ErrInvalidConfig.
func CheckIdentity(spec *wiring.Spec) error {
	metadata, err := spec.Dir.ReadMetadata()
	// A removed member starts only by joining a cluster, and the join compares the settings.
	if err != nil || !spec.HasKeys() || metadata.Membership.Removed {
		return err
	}
	recorded, err := recordedIdentity(spec.Dir, metadata)
	if err != nil {
		return err
	}
	parts, reasons := contradictions(recorded, identityOf(spec))
	if len(parts) == 0 {
		return nil
	}
	if metadata.Identity == nil {
		reasons = append(reasons, errors.New("- those values come from the last configuration that was started; if they were a mistake, allow the change"))
	}
	return wiring.Invalid(fmt.Errorf("the configuration contradicts the cluster in %s:\n%w\nTo make this change on purpose, stop master, run `%s`, and start it",
		spec.Dir, errors.Join(reasons...), shell.Join(slices.Concat([]string{"master", "allow-change"}, parts, []string{"--data-dir", string(spec.Dir)})...)))
}

// CheckExternalEtcd fails if an external etcd answers and does not hold the directory's
// cluster. The API server waits for an etcd that does not answer, and checks it then.
func CheckExternalEtcd(ctx context.Context, spec *wiring.Spec) error {
	if !spec.RunsAPIServer() || spec.OwnsEtcd() {
		return nil
	}
	metadata, err := spec.Dir.ReadMetadata()
	if err != nil {
		return err
	}
	recorded, err := recordedIdentity(spec.Dir, metadata)
	if err != nil {
		return err
	}
	api, _ := spec.Components.Find(apiserver.Name)
	plan, _ := api.TryConfigure(ctx) // the API server's attempts report its mistakes
	if err := apiserver.CheckCluster(ctx, spec.Dir, recorded, plan.Settings); errors.Is(err, apiserver.ErrWrongCluster) {
		return wiring.Invalid(err)
	}
	return nil
}

// identityOf returns the identity that a spec asks for.
func identityOf(spec *wiring.Spec) datadir.Identity {
	return identityFrom(spec.Config, spec.OwnsEtcd(), spec.Runs(controllers.Name))
}

func identityFrom(cfg *config.Config, ownsEtcd, runsControllers bool) datadir.Identity {
	identity := datadir.Identity{Datastore: datadir.External, EtcdPrefix: apiserver.DefaultEtcdPrefix, ServiceCIDRs: cfg.ServiceCIDRs}
	if ownsEtcd {
		identity.Datastore = datadir.Embedded
	}
	if prefix, found := cfg.APIServer.Args.Last("etcd-prefix"); found {
		identity.EtcdPrefix = path.Join("/", prefix.Value)
	}
	// Where the controllers run elsewhere, a default range says nothing about the cluster.
	if runsControllers || cfg.Origin("podCIDRs") != config.OriginDefault {
		identity.PodCIDRs = cfg.PodCIDRs
	}
	return identity
}

// contradictions returns the parts of recorded that wanted contradicts, and the reasons.
func contradictions(recorded, wanted datadir.Identity) (parts []string, reasons []error) {
	add := func(part, format string, values ...any) {
		parts, reasons = append(parts, part), append(reasons, fmt.Errorf("- "+format, values...))
	}
	switch {
	case recorded.Datastore == datadir.External && wanted.Datastore == datadir.Embedded:
		add(partDatastore, "its data is in an external etcd, and no etcd.servers is set, so master would start another cluster with the same keys; set etcd.servers again")
	case recorded.Datastore == datadir.Embedded && wanted.Datastore == datadir.External:
		add(partDatastore, "its data is in the embedded etcd, which etcd.servers would leave behind; remove etcd.servers, and see `master split etcd`")
	case recorded.EtcdPrefix != "" && recorded.EtcdPrefix != wanted.EtcdPrefix:
		add(partDatastore, "its data is under the etcd-prefix %s, not %s; set that flag of the API server to %[1]s", recorded.EtcdPrefix, wanted.EtcdPrefix)
	}
	if !keepsRanges(recorded.ServiceCIDRs, wanted.ServiceCIDRs, sameRange) {
		add(partServiceCIDRs, "its Services have addresses from %s, and serviceCIDRs is %s; set serviceCIDRs to [%[1]s], and for more addresses create a ServiceCIDR object",
			strings.Join(recorded.ServiceCIDRs, ", "), strings.Join(wanted.ServiceCIDRs, ", "))
	}
	if len(wanted.PodCIDRs) > 0 && !keepsRanges(recorded.PodCIDRs, wanted.PodCIDRs, withinRange) {
		add(partPodCIDRs, "its nodes have ranges from %s, and podCIDRs is %s; set podCIDRs to [%[1]s], or to ranges that contain those",
			strings.Join(recorded.PodCIDRs, ", "), strings.Join(wanted.PodCIDRs, ", "))
	}
	return parts, reasons
}

// keepsRanges reports whether each recorded range fits the wanted one in the same place.
// Upstream tells the IP families apart by place, so a second family can only be appended.
func keepsRanges(recorded, wanted []string, fits func(old, next netip.Prefix) bool) bool {
	return len(wanted) >= len(recorded) && slices.EqualFunc(recorded, wanted[:len(recorded)], func(a, b string) bool {
		old, badOld := netip.ParsePrefix(a)
		next, badNext := netip.ParsePrefix(b)
		return badOld == nil && badNext == nil && fits(old.Masked(), next.Masked())
	})
}

func sameRange(old, next netip.Prefix) bool { return old == next }

func withinRange(old, next netip.Prefix) bool {
	return next.Bits() <= old.Bits() && next.Contains(old.Addr())
}
