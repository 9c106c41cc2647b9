package plane

import (
	"errors"
	"path/filepath"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/master/master/internal/configfile"
	"github.com/master/master/internal/upstream/flags"
	"github.com/master/master/pkg/config"
)

// recordConfig returns the configuration as the file that snapshots carry, flags
// included and with every path absolute, and the files and directories that it
// refers to.
func (p *Plane) recordConfig() (text []byte, files []string, err error) {
	var inputs []string
	for _, part := range p.Parts {
		_, own, _ := part.Describe() // a component's mistake is reported by its attempts
		inputs = append(inputs, own...)
	}
	referred := sets.New[string]()
	refer := func(path string) string {
		path = absolute(path)
		referred.Insert(path)
		return path
	}
	for _, file := range append([]string{p.Given.File()}, inputs...) {
		refer(file)
	}

	cfg := *p.Given
	cfg.Etcd.JoinFile = "" // a restored master is a single one
	if err := errors.Join(
		configfile.Edit(&cfg, func(path *config.Path) error {
			*path = config.Path(refer(string(*path)))
			return nil
		}),
		configfile.Edit(&cfg, func(arg *config.Arg) error {
			if len(flags.Files(config.Args{*arg})) > 0 || slices.Contains(inputs, arg.Value) {
				arg.Value = refer(arg.Value)
			}
			return nil
		}),
	); err != nil {
		return nil, nil, err
	}
	text, err = configfile.Marshal(&cfg, "The configuration as master last ran it, flags included.")
	// Older snapshots are not part of a new one.
	return text, sets.List(referred.Delete("", p.SnapshotDirectory())), err
}

// SnapshotDirectory is where the process's snapshots go. Empty means the default.
func (p *Plane) SnapshotDirectory() string { return absolute(string(p.Config.Snapshots.Directory)) }

func absolute(path string) string {
	if full, err := filepath.Abs(path); err == nil && path != "" {
		return full
	}
	return path
}
