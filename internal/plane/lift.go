package plane

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/master/master/internal/apiserver"
	"github.com/master/master/internal/controllers"
	"github.com/master/master/internal/scheduler"
	"github.com/master/master/internal/upstream/globals"
	"github.com/master/master/pkg/config"
)

// Some of upstream's flags reach beyond their component. Each is lifted out of
// that component's args and applied once, for the whole process.

// liftSettings moves into master's own settings the flags that certificates,
// kubeconfigs and other components depend on.
func (p *Plane) liftSettings() error {
	cfg := p.Config
	text := func(field *string) func(string) error {
		return func(value string) error { *field = value; return nil }
	}
	list := func(field *[]string) func(string) error {
		return func(value string) error { *field = strings.Split(value, ","); return nil }
	}
	api := &cfg.APIServer.Args
	if servers := api.Only("etcd-servers"); len(servers) > 1 {
		// The one list flag here: upstream adds its repeats together.
		for _, more := range servers[1:] {
			servers[0].Value += "," + more.Value
		}
		*api = api.Override(servers[:1])
	}
	return errors.Join(
		p.lift(api, "bind-address", "bindAddress", text(&cfg.BindAddress)),
		p.lift(api, "advertise-address", "advertiseAddress", text(&cfg.AdvertiseAddress)),
		p.lift(api, "secure-port", "securePort", number(&cfg.SecurePort)),
		p.lift(api, "service-cluster-ip-range", "serviceCIDRs", list(&cfg.ServiceCIDRs)),
		p.lift(api, "etcd-servers", "etcd.servers", list(&cfg.Etcd.Servers)),
		p.lift(&cfg.Controllers.Args, "cluster-cidr", "podCIDRs", list(&cfg.PodCIDRs)),
	)
}

// lift sets a field from a flag in args. Only the command line outranks args.
func (p *Plane) lift(args *config.Args, flag, field string, set func(string) error) error {
	arg, found := args.Last(flag)
	*args = args.Without(flag)
	if !found || p.Config.Origin(field) == config.OriginCommandLine && arg.Origin != config.OriginCommandLine {
		return nil
	}
	p.Config.SetOrigin(field, arg.Origin)
	if err := set(arg.Value); err != nil {
		return fmt.Errorf("%s: %s: %w", arg.Origin, arg, err)
	}
	return nil
}

func number(field *int) func(string) error {
	return func(value string) error {
		parsed, err := strconv.Atoi(value)
		if err != nil {
			return errors.New("want a whole number")
		}
		*field = parsed
		return nil
	}
}

type componentArgs struct {
	component string
	args      *config.Args
}

// kubernetesArgs lists the args of the Kubernetes programs that run here.
func (p *Plane) kubernetesArgs() []componentArgs {
	cfg := p.Config
	all := []componentArgs{{apiserver.Name, &cfg.APIServer.Args}, {controllers.Name, &cfg.Controllers.Args}, {scheduler.Name, &cfg.Scheduler.Args}}
	return slices.DeleteFunc(all, func(c componentArgs) bool { return !p.usesSettingsOf(c.component) })
}

// liftLogging gives the one log the highest verbosity that any component asks for.
func (p *Plane) liftLogging() error {
	cfg, agreed := p.Config, agreement{}
	highest := -1
	for _, c := range p.kubernetesArgs() {
		if format, found := c.args.Last("logging-format"); found {
			if err := agreed.add(c.component, "--logging-format", format); err != nil {
				return err
			}
		}
		err := errors.Join(
			p.lift(c.args, "v", "logging.verbosity", func(value string) error {
				var level int
				if err := number(&level)(value); err != nil {
					return err
				}
				highest = max(highest, level)
				cfg.Logging.Verbosity = highest
				return nil
			}),
			p.lift(c.args, "logging-format", "logging.format", func(value string) error { cfg.Logging.Format = value; return nil }))
		p.badGlobals[c.component] = errors.Join(p.badGlobals[c.component], err)
	}
	return nil
}

// liftGlobals gathers feature gates, compatibility versions and metrics flags.
// One that is wrong by itself is its component's mistake; two that disagree
// refuse the start, since the process can have only one value.
func (p *Plane) liftGlobals() error {
	cfg := p.Config
	var topLevel config.Args
	for _, gate := range slices.Sorted(maps.Keys(cfg.FeatureGates)) {
		topLevel = append(topLevel, p.setting("feature-gates", fmt.Sprintf("%s=%t", gate, cfg.FeatureGates[gate]), "featureGates."+gate))
	}
	agreed := agreement{}
	if err := p.addGlobals(agreed, "the whole process", topLevel); err != nil {
		return err
	}
	for _, c := range p.kubernetesArgs() {
		own := splitGates(c.args.Only(globals.FlagNames()...))
		*c.args = c.args.Without(globals.FlagNames()...)
		if len(own) == 0 {
			continue
		}
		if err := globals.Check(own); err != nil {
			p.badGlobals[c.component] = err
		} else if err := p.addGlobals(agreed, c.component, own); err != nil {
			return err
		}
	}
	return globals.Check(p.Globals)
}

func (p *Plane) addGlobals(agreed agreement, owner string, args config.Args) error {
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
			p.Globals = append(p.Globals, arg)
		}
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

// agreement holds who set each process-wide subject, and to what.
type agreement map[string]claim

type claim struct {
	owner string
	arg   config.Arg
}

func (a agreement) add(owner, subject string, arg config.Arg) error {
	if other, found := a[subject]; found && other.owner != owner && other.arg.Value != arg.Value {
		return fmt.Errorf("%s is %q for %s (%s) and %q for %s (%s), but a process has one value; make them agree, or run them in separate processes",
			subject, other.arg.Value, other.owner, other.arg.Origin, arg.Value, owner, arg.Origin)
	}
	a[subject] = claim{owner, arg}
	return nil
}
