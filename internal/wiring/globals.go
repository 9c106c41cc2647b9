package wiring

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/master/master/internal/files/configfile"
	"github.com/master/master/internal/upstream/globals"
	"github.com/master/master/pkg/config"
)

// processWide gathers the flags of which a process has one value.
type processWide struct {
	cfg *config.Config
	// sections hold the args of the Kubernetes programs that run in the process.
	sections []sectionArgs

	globals config.Args
	// mistakes holds, by section, what is wrong with its process-wide flags.
	mistakes map[string]error
}

type sectionArgs struct {
	name string
	args *config.Args
}

// liftProcessWide takes the process-wide flags out of the sections that are in use.
func liftProcessWide(cfg *config.Config, inUse func(section string) bool) (*processWide, error) {
	all := []sectionArgs{{"apiserver", &cfg.APIServer.Args}, {"controllers", &cfg.Controllers.Args}, {"scheduler", &cfg.Scheduler.Args}}
	p := &processWide{cfg: cfg, mistakes: map[string]error{}, sections: slices.DeleteFunc(all, func(s sectionArgs) bool { return !inUse(s.name) })}
	return p, errors.Join(p.liftGlobals(), p.liftLogging())
}

// liftGlobals gathers feature gates, compatibility versions and metrics flags. An
// invalid flag fails only its own component. Two flags that disagree refuse the start,
// because the process can have only one value.
func (p *processWide) liftGlobals() error {
	cfg := p.cfg
	var topLevel config.Args
	for _, gate := range slices.Sorted(maps.Keys(cfg.FeatureGates)) {
		topLevel = append(topLevel, configfile.Origins(cfg.Origin).Arg("feature-gates", fmt.Sprintf("%s=%t", gate, cfg.FeatureGates[gate]), "featureGates."+gate))
	}
	agreed := agreement{}
	if err := p.addGlobals(agreed, "the whole process", topLevel); err != nil {
		return err
	}
	for _, section := range p.sections {
		own := splitGates(section.args.Only(globals.FlagNames()...))
		*section.args = section.args.Without(globals.FlagNames()...)
		if len(own) == 0 {
			continue
		}
		if err := globals.Check(own); err != nil {
			p.mistakes[section.name] = err
		} else if err := p.addGlobals(agreed, section.name, own); err != nil {
			return err
		}
	}
	return globals.Check(p.globals)
}

func (p *processWide) addGlobals(agreed agreement, owner string, args config.Args) error {
	for _, arg := range args {
		subject := "--" + arg.Name
		if gate, _, _ := strings.Cut(arg.Value, "="); arg.Name == "feature-gates" {
			subject = "the feature gate " + gate
		}
		earlier, repeated := agreed[subject]
		if err := agreed.add(owner, subject, arg); err != nil {
			return err
		}
		if !repeated || earlier.owner == owner {
			p.globals = append(p.globals, arg)
		}
	}
	return nil
}

// liftLogging gives the one log the highest verbosity that any component asks for.
func (p *processWide) liftLogging() error {
	cfg, agreed := p.cfg, agreement{}
	highest := -1
	for _, section := range p.sections {
		if format, found := section.args.Last("logging-format"); found {
			if err := agreed.add(section.name, "--logging-format", format); err != nil {
				return err
			}
		}
		err := errors.Join(
			lift(cfg, section.args, "v", "logging.verbosity", func(value string) error {
				var level int
				if err := number(&level)(value); err != nil {
					return err
				}
				highest = max(highest, level)
				cfg.Logging.Verbosity = highest
				return nil
			}),
			lift(cfg, section.args, "logging-format", "logging.format", func(value string) error { cfg.Logging.Format = value; return nil }))
		p.mistakes[section.name] = errors.Join(p.mistakes[section.name], err)
	}
	return nil
}

// splitGates gives each feature gate an argument of its own, in one spelling.
func splitGates(args config.Args) config.Args {
	split := args.Without("feature-gates")
	for _, arg := range args.Only("feature-gates") {
		for pair := range strings.SplitSeq(strings.ReplaceAll(arg.Value, " ", ""), ",") {
			arg.Value = strings.TrimPrefix(pair, "kube:")
			gate, value, _ := strings.Cut(arg.Value, "=")
			if enabled, err := strconv.ParseBool(value); err == nil {
				arg.Value = fmt.Sprintf("%s=%t", gate, enabled)
			}
			if pair != "" {
				split = append(split, arg)
			}
		}
	}
	return split
}

// agreement records which section set each process-wide flag or feature gate, and to what value.
type agreement map[string]ownedArg

type ownedArg struct {
	owner string
	arg   config.Arg
}

func (a agreement) add(owner, subject string, arg config.Arg) error {
	if other, found := a[subject]; found && other.owner != owner && other.arg.Value != arg.Value {
		return fmt.Errorf("%s is %q for %s (%s) and %q for %s (%s), but a process has one value; make them agree, or run them in separate processes",
			subject, other.arg.Value, other.owner, other.arg.Origin, arg.Value, owner, arg.Origin)
	}
	a[subject] = ownedArg{owner, arg}
	return nil
}
