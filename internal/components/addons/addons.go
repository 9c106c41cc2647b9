// Package addons is the component that applies a folder of manifests and master's
// built-in manifests. It stores a Record in the cluster, from which any process
// can tell which objects to wait for.
package addons

import (
	"context"
	"crypto/rand"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/client-go/tools/cache"

	"github.com/master/master/internal/files/abridge"
	"github.com/master/master/internal/files/atomicfile"
	"github.com/master/master/internal/files/configfile"
	"github.com/master/master/internal/kube/clientconfig"
	"github.com/master/master/internal/kube/rbac"
	"github.com/master/master/pkg/component"
	"github.com/master/master/pkg/config"
)

// Name is the component's name.
const Name = "addons"

// Options configure the component.
type Options struct {
	config.Addons
	Origins configfile.Origins
	// Defaults are the top-level client and Lease settings. The component needs them
	// to put the name of its Lease in the Record.
	Defaults config.Args
	// StateDir is the directory in which the component stores its owner ID.
	StateDir string

	// The built-in manifests are filled in from these settings of the cluster.
	Endpoint               string
	ServiceCIDRs, PodCIDRs []string
	ClusterDomain          string
	// ClusterUnknown is set if the API server runs elsewhere and some of the settings
	// above are only defaults. Applying a wrong default would break the cluster's
	// network.
	ClusterUnknown bool
	Tunnel         TunnelEndpoint
	Kubelets       Kubelets
}

func (o Options) folder() string { return string(o.Manifests) }

func (o Options) settings() config.Args {
	settings := append(o.Origins.ClientArgs("addons", o.Client),
		o.Origins.Arg("manifests", o.folder(), "addons.manifests"),
		o.Origins.Arg("builtin-addons", strings.Join(o.Builtin, ","), "addons.builtin"),
		o.Origins.Arg("prune-manifests", strconv.FormatBool(o.Prune), "addons.prune"))
	if len(o.Builtin) == 0 {
		return settings
	}
	return append(slices.Concat(settings, o.tunnelSettings(), o.metricsServerSettings()),
		o.Origins.Arg("endpoint", o.Endpoint, "endpoint"),
		o.Origins.Arg("cluster-domain", o.ClusterDomain, "clusterDomain"),
		o.Origins.Arg("service-cidrs", strings.Join(o.ServiceCIDRs, ","), "serviceCIDRs"),
		o.Origins.Arg("pod-cidrs", strings.Join(o.PodCIDRs, ","), "podCIDRs"))
}

// lease names the component's Lease. The name is empty when election is off.
func (o Options) lease() cache.ObjectName {
	// A mistake in these settings puts the component in Backoff before the Lease matters.
	if settings, err := clientconfig.Resolve(Name, o.Defaults, o.settings()); err == nil && settings.Election.LeaderElect {
		return settings.Lease()
	}
	return cache.ObjectName{}
}

// New returns the component. It has every permission, because a manifest may grant any.
func New(o Options) component.Component {
	return component.Component{
		Name: Name,
		Rules: []rbacv1.PolicyRule{
			{NonResourceURLs: []string{rbacv1.NonResourceAll}, Verbs: []string{rbacv1.VerbAll}},
			rbac.Rule(rbacv1.APIGroupAll, rbacv1.ResourceAll, rbacv1.VerbAll),
		},
		Configure: o.configure,
	}
}

func (o Options) configure() (component.Plan, error) {
	if o.folder() == "" && len(o.Builtin) == 0 {
		return component.Plan{}, errors.New("there is nothing to apply; pass --manifests DIR or --builtin-addons NAME")
	}
	if len(o.Builtin) > 0 && o.ClusterUnknown {
		return component.Plan{}, errors.New("addons.builtin needs the cluster's settings in a process without its API server; set endpoint, serviceCIDRs and podCIDRs")
	}
	builtin, err := o.builtinManifests()
	if err != nil {
		return component.Plan{Files: o.kubeletCAFiles()}, err
	}
	files, err := scan(o.folder())
	if err != nil {
		return component.Plan{}, err
	}
	return component.Plan{
		Settings: o.settings(),
		Files:    o.kubeletCAFiles(),
		Builtin:  o.splitPlan(),
		Verify:   func(ctx context.Context) error { return abridge.Join(load(files.build(ctx), builtin).mistakes) },
		Run: func(ctx context.Context, attempt component.Attempt) error {
			owner, err := o.owner()
			if err != nil {
				return err
			}
			a := &applier{Options: o, config: attempt.ClientConfig(), builtin: builtin, owner: owner}
			return attempt.Lead(ctx, a.work)
		},
	}, nil
}

// owner returns an ID that distinguishes this master's folder from every other,
// even one at the same path on a host of the same name. If the ID file is lost,
// master only forgets which objects it could have pruned.
func (o Options) owner() (string, error) {
	path := filepath.Join(o.StateDir, "addons.id")
	id, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		id = []byte(rand.Text())
		err = atomicfile.Write(path, id)
	}
	// The host name and the paths give a copy of the data directory a different owner.
	host, _ := os.Hostname()
	return digest(string(id), host, o.StateDir, o.folder()), err
}

// Revision is what the Record holds once the component has seen the manifests
// as they are now.
func (o Options) Revision() (string, error) {
	files, err := scan(o.folder())
	if err != nil {
		return "", err
	}
	return o.revision(files), nil
}

func (o Options) revision(files listing) string {
	parts := []string{files.stamp}
	for _, setting := range o.settings() {
		parts = append(parts, setting.String())
	}
	return digest(parts...)
}
