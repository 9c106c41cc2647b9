package kustomization

import (
	"io/fs"
	"maps"
	"os"
	"slices"
	"sync/atomic"

	"github.com/master/master/internal/files/userfile"
)

// inputs records what the survey of some folders looked at.
type inputs struct {
	folders []string
	// stamps has the stamp of each path, from before it was read.
	stamps map[string]string
}

// lastInputs spares Stamps from parsing files that have not changed.
var lastInputs atomic.Pointer[inputs]

// Stamps returns text that changes whenever the result of Build may. It covers every file
// that the folders refer to, wherever it is, and even if it is missing. While none of
// them changes, it reads no file.
func Stamps(folders []string, limits Limits) (stamps []string) {
	if len(folders) == 0 {
		return nil
	}
	known := lastInputs.Load()
	if known == nil || !slices.Equal(known.folders, folders) || known.changed() {
		s, _ := takeSurvey(folders, limits)
		known = &s.inputs
	}
	for _, path := range slices.Sorted(maps.Keys(known.stamps)) {
		stamps = append(stamps, path, known.stamps[path])
	}
	return stamps
}

func (i *inputs) changed() bool {
	changed, err := userfile.WithinTimeout("the inputs of "+i.folders[0], func() (bool, error) {
		for path, stamp := range i.stamps {
			if stampOf(os.Stat(path)) != stamp {
				return true, nil
			}
		}
		return false, nil
	})
	return changed || err != nil
}

func stampOf(info fs.FileInfo, err error) string {
	if err != nil {
		return err.Error()
	}
	return userfile.Stamp(info)
}
