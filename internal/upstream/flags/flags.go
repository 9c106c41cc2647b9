// Package flags hands arguments to upstream's own flag sets.
package flags

import (
	"errors"
	"fmt"
	"sync"

	"github.com/spf13/pflag"
	cliflag "k8s.io/component-base/cli/flag"

	"github.com/master/master/internal/files/suggest"
	"github.com/master/master/internal/telemetry/redact/userinfo"
	"github.com/master/master/pkg/config"
)

var building sync.Mutex

// Serially runs fn while no other call of Serially is running. Building upstream's
// options and flag sets writes package variables that have no lock of their own.
// fn must read no file, because one that hangs would hold up every component.
func Serially(fn func() error) error {
	building.Lock()
	defer building.Unlock()
	return fn()
}

// Join returns one flag set with the flags of all sections.
func Join(sections cliflag.NamedFlagSets) *pflag.FlagSet {
	joined := pflag.NewFlagSet("", pflag.ContinueOnError)
	// An Arg spells every name with dashes, and upstream has a concurrent_rc_syncs.
	joined.SetNormalizeFunc(cliflag.WordSepNormalizeFunc)
	for _, section := range sections.FlagSets {
		joined.AddFlagSet(section)
	}
	return joined
}

// Names lists the flags of a set.
func Names(set *pflag.FlagSet) []string {
	var names []string
	set.VisitAll(func(flag *pflag.Flag) { names = append(names, flag.Name) })
	return names
}

// Set applies args in order, and reports each unknown or invalid argument
// with its origin.
func Set(set *pflag.FlagSet, args config.Args) error {
	var errs []error
	for _, arg := range args {
		if set.Lookup(arg.Name) == nil {
			errs = append(errs, fmt.Errorf("%s: unknown flag --%s%s", arg.Origin, arg.Name, suggest.Among(arg.Name, Names(set))))
		} else if err := set.Set(arg.Name, arg.Value); err != nil {
			errs = append(errs, fmt.Errorf("%s: %w", arg.Origin, userinfo.HideError(err)))
		}
	}
	return errors.Join(errs...)
}

// Refuse returns an error for each of args, with its origin and the given reason.
func Refuse(args config.Args, why string) error {
	var errs []error
	for _, arg := range args {
		errs = append(errs, fmt.Errorf("%s: --%s cannot be set: %s", arg.Origin, arg.Name, why))
	}
	return errors.Join(errs...)
}

// RefuseLogging refuses upstream's logging flags. The two that master supports, v and
// logging-format, are removed from args beforehand.
func RefuseLogging(sections cliflag.NamedFlagSets, args config.Args) error {
	return Refuse(args.Only(Names(sections.FlagSet("logs"))...), "the process has one log, and only v and logging-format apply to it")
}

// RefuseServing refuses the flags of a stock scheduler's or controller-manager's
// own HTTPS server, which does not run: the status port takes its place.
func RefuseServing(sections cliflag.NamedFlagSets, args config.Args) error {
	var refused config.Args
	for _, section := range []string{"secure serving", "authentication", "authorization"} {
		refused = append(refused, args.Only(Names(sections.FlagSet(section))...)...)
	}
	for _, arg := range args.Only("profiling", "contention-profiling") {
		if arg.Value != "false" {
			refused = append(refused, arg)
		}
	}
	return errors.Join(
		Refuse(refused, "master serves this component's health and metrics on its status port; remove the flag"),
		Refuse(args.Only("master"), "name the API server in a kubeconfig instead"),
	)
}

// Defaults turns pairs of a name and a value into arguments whose origin is config.OriginDefault.
func Defaults(pairs ...string) config.Args {
	args := make(config.Args, 0, len(pairs)/2)
	for i := 0; i+1 < len(pairs); i += 2 {
		args = append(args, config.Arg{Name: pairs[i], Value: pairs[i+1], Origin: config.OriginDefault})
	}
	return args
}
