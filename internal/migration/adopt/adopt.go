// Package adopt makes a stopped kubeadm control plane the cluster of a data directory.
//
// It works in two parts. [NewPlan] reads and checks everything, and writes nothing, so every
// refusal and the dry run come from there. [Plan.Apply] then takes the plan's steps.
// Neither part changes a file of kubeadm's.
package adopt

import (
	"context"
	"fmt"

	"github.com/master/master/internal/components"
	"github.com/master/master/internal/storage/datadir"
	"github.com/master/master/internal/storage/datastore"
	"github.com/master/master/pkg/config"
)

// Options say what to adopt, and where to.
type Options struct {
	// KubeadmDir is usually /etc/kubernetes. All paths here are absolute.
	KubeadmDir string
	// EtcdSnapshot, unless it is empty, is read instead of etcd's directory.
	EtcdSnapshot string
	Dir          datadir.Dir
	// Output is the configuration file to write.
	Output string

	// Resolve returns the components that a configuration would run.
	Resolve func(*config.Config) (components.List, error)
	// Validate reports a configuration's mistakes, as `master config validate` does.
	Validate func(*config.Config) error
}

// Plan is an adoption that has been checked. Close it after use.
type Plan struct {
	Options
	// Running is not nil while the old etcd runs. The plan can then be printed, but not applied.
	Running error

	pods staticPods
	// version is the version of Kubernetes that kubeadm last ran.
	version string
	keys    keys
	// source is nil if the cluster keeps its external etcd, and data is nil then or while etcd runs.
	source *datastore.Source
	data   *datastore.Foreign
	config *config.Config
	// text is the content of the output file.
	text []byte

	leftOut []omission
	notes   []string
}

// NewPlan reads kubeadm's files, and fails if they cannot be adopted.
func NewPlan(ctx context.Context, o Options) (*Plan, error) {
	p := &Plan{Options: o, config: config.Default()}
	for _, prepare := range []func() error{
		p.readManifests,
		p.checkVersion,
		p.readKeys,
		p.checkDataDir,
		p.convertAddresses,
		func() error { return p.findData(ctx) },
		p.convertDatastore,
		func() error { return p.convertFlags(ctx) },
		p.checkOutput,
		p.checkSpace,
	} {
		if err := prepare(); err != nil {
			p.Close()
			return nil, err
		}
	}
	p.noteDifferences()
	return p, nil
}

// Close lets the old etcd start again.
func (p *Plan) Close() {
	if p.data != nil {
		p.data.Close()
	}
}

func (p *Plan) note(format string, values ...any) {
	p.notes = append(p.notes, fmt.Sprintf(format, values...))
}
