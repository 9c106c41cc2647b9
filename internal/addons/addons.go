// Package addons is the component that applies a folder of manifests, and those
// that come with master. It keeps a Record in the cluster, from which any
// process can tell what to wait for.
package addons

import (
	"context"
	"crypto/rand"
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/client-go/tools/cache"

	"github.com/master/master/internal/access"
	"github.com/master/master/internal/atomicfile"
	"github.com/master/master/pkg/component"
	"github.com/master/master/pkg/config"
)

// Name is the component's name.
const Name = "addons"

// Options configure the component.
type Options struct {
	// Folder holds the user's manifests. It may be empty, for none.
	Folder string
	// Builtin names the built-in manifests, which Cluster fills in.
	Builtin []string
	Cluster Cluster
	Prune   bool
	// Lease is the component's own, for the Record.
	Lease cache.ObjectName
	// StateDir is where it may keep a file.
	StateDir string
	// Settings are shown by `master config view`.
	Settings config.Args
}

// New returns the component. It may do anything, since a manifest may grant anything.
func New(o Options) component.Component {
	return component.Component{
		Name: Name,
		Rules: []rbacv1.PolicyRule{
			{NonResourceURLs: []string{rbacv1.NonResourceAll}, Verbs: []string{rbacv1.VerbAll}},
			access.Rule(rbacv1.APIGroupAll, rbacv1.ResourceAll, rbacv1.VerbAll),
		},
		Configure: o.configure,
	}
}

func (o Options) configure() (component.Plan, error) {
	if o.Folder == "" && len(o.Builtin) == 0 {
		return component.Plan{}, errors.New("there is nothing to apply; pass --manifests DIR or --builtin-addons NAME")
	}
	builtin, err := renderBuiltin(o.Builtin, o.Cluster)
	if err != nil {
		return component.Plan{}, err
	}
	files, err := scan(o.Folder)
	if err != nil {
		return component.Plan{}, err
	}
	return component.Plan{
		Settings: o.Settings,
		Verify:   func(context.Context) error { return errors.Join(load(files, builtin).mistakes...) },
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

// owner tells this master's folder from every other, even one at the same path
// on a host of the same name. Losing its file only means that a master forgets
// what it could have pruned.
func (o Options) owner() (string, error) {
	path := filepath.Join(o.StateDir, "addons.id")
	id, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		id = []byte(rand.Text())
		err = atomicfile.Write(path, id)
	}
	// With these, a copy of the data directory is another owner.
	host, _ := os.Hostname()
	return digest(string(id), host, o.StateDir, o.Folder), err
}

// Revision is what the Record holds once the component has seen the manifests
// as they are now.
func (o Options) Revision() (string, error) {
	files, err := scan(o.Folder)
	if err != nil {
		return "", err
	}
	return o.revision(files), nil
}

func (o Options) revision(files listing) string {
	parts := []string{files.stamp}
	for _, setting := range o.Settings {
		parts = append(parts, setting.String())
	}
	return digest(parts...)
}
