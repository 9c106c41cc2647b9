package snapshot

import (
	"errors"
	"path/filepath"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/master/master/internal/files/configfile"
	"github.com/master/master/internal/upstream/flags"
	"github.com/master/master/pkg/config"
)

// EncodeConfig returns a configuration as the file that snapshots carry, with
// flags included and every path absolute. inputs are the files that its components
// read. It also returns every file and directory that the result refers to.
func EncodeConfig(given *config.Config, inputs []string) (text []byte, files []string, err error) {
	referred := sets.New[string]()
	refer := func(path string) string {
		path = absolute(path)
		referred.Insert(path)
		return path
	}
	for _, file := range append([]string{given.File()}, inputs...) {
		refer(file)
	}

	cfg := *given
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
	return text, sets.List(referred.Delete("", Directory(given))), err
}

// Directory returns the absolute path of a configuration's snapshot directory. It
// is empty if the configuration leaves that at the default.
func Directory(cfg *config.Config) string { return absolute(string(cfg.Snapshots.Directory)) }

func absolute(path string) string {
	if full, err := filepath.Abs(path); err == nil && path != "" {
		return full
	}
	return path
}
