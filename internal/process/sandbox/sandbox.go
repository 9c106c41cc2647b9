// Package sandbox finds the settings that tell master to write where its systemd unit does
// not let it. Some of those writes would otherwise first fail hours after the start.
package sandbox

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/master/master/internal/files/systemd"
	"github.com/master/master/internal/migration/units"
	"github.com/master/master/internal/storage/snapshot"
	"github.com/master/master/internal/wiring"
)

// packagedService is the name of the unit in deploy/.
const packagedService = "master"

// output is a file or a directory that master writes.
type output struct{ origin, setting, path string }

func outputs(spec *wiring.Spec) []output {
	cfg := spec.Config
	list := []output{{cfg.Origin("readiness.markerFile"), "readiness.markerFile", cfg.Readiness.MarkerFile}}
	if spec.OwnsEtcd() {
		list = append(list, output{cfg.Origin("snapshots.directory"), "snapshots.directory", snapshot.Directory(cfg)})
	}
	if arg, _ := cfg.APIServer.Args.Last("audit-log-path"); spec.RunsAPIServer() {
		list = append(list, output{arg.Origin, "--" + arg.Name, arg.Value})
	}
	// This drops the settings that are empty, and the audit log "-", which is standard output.
	return slices.DeleteFunc(list, func(o output) bool { return !filepath.IsAbs(o.path) })
}

// CheckService checks a spec, from outside the sandbox, against the unit that runs master with
// the spec's file. It finds nothing if this host has no such unit.
func CheckService(ctx context.Context, spec *wiring.Spec) error {
	list, name := outputs(spec), packagedService
	file, err := filepath.Abs(spec.Config.File())
	if err != nil || len(list) == 0 || spec.Config.File() == "" {
		return err
	}
	if unit, err := units.Read(filepath.Join(filepath.Dir(file), units.FileName)); err == nil {
		name = unit.Service
	}
	var errs []error
	if service, err := systemd.Show(ctx, name); err == nil && service.HasArgument(file) {
		for _, o := range list {
			if !service.CanWrite(o.path) {
				errs = append(errs, o.refuse("is read-only for the unit "+name, "`systemctl edit "+name+"`"))
			}
		}
	}
	return errors.Join(errs...)
}

// CheckProcess checks a spec against the file systems that this process sees.
func CheckProcess(spec *wiring.Spec) error {
	var errs []error
	for _, o := range outputs(spec) {
		if isReadOnly(o.path) {
			errs = append(errs, o.refuse("is read-only for this process", "`systemctl edit` if master runs under systemd"))
		}
	}
	return errors.Join(errs...)
}

func (o output) refuse(reason, editor string) error {
	return fmt.Errorf("%s: %s: %s %s; choose another path, or add its directory to ReadWritePaths with %s, and restart the unit", o.origin, o.setting, o.path, reason, editor)
}

// isReadOnly reports whether a path is, or would be created, on a read-only mount.
func isReadOnly(path string) bool {
	err := unix.Access(path, unix.W_OK)
	if errors.Is(err, fs.ErrNotExist) && path != filepath.Dir(path) {
		return isReadOnly(filepath.Dir(path))
	}
	return errors.Is(err, unix.EROFS)
}
