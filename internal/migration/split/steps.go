package split

import (
	"fmt"
	"slices"
	"strings"

	etcdversion "go.etcd.io/etcd/api/v3/version"

	"github.com/master/master/internal/components/apiserver"
	"github.com/master/master/internal/components/etcd"
	"github.com/master/master/internal/files/shell"
	"github.com/master/master/internal/upstream/version"
	"github.com/master/master/internal/wiring"
	"github.com/master/master/pkg/config"
)

// steps tells the operator the rest of the procedure.
func (u *unit) steps() string {
	var p procedure
	fmt.Fprintf(&p, "Wrote the unit %s: %s in %s.", u.record.Name, strings.Join(u.files.Files.Names(), ", "), shell.Join(u.Dir))
	if len(u.grants) > 0 {
		p.WriteString(" The rights in rbac.yaml are granted already.")
	}
	p.WriteString("\n")
	p.step(fmt.Sprintf("The unit's host needs that directory at the same path, and %s at %s.", u.programVersion(), shell.Join(u.Program)))
	u.addMove(&p)
	switch {
	case !u.Stock:
		p.step("Scrape the unit, with its own address if it is on another host:", shell.Join("master", "scrape-config", "--target", u.statusAddress()))
	case u.component.HasLease():
		p.step("Scrape the unit, with its own address if it is on another host:", shell.Join("master", "scrape-config", "--stock", u.Component+"="+u.statusAddress()))
	default:
		p.step("Scrape the unit at " + u.record.URL + "/metrics, as you would any stock " + u.Component + ".")
	}
	p.list("With the stock program you lose:", u.lost)
	p.warn(u.warnings())
	return p.String()
}

func (u *unit) programVersion() string {
	switch {
	case !u.Stock:
		return "master"
	case u.Component == etcd.Name:
		return "the stock program, v" + etcdversion.Version + ","
	default:
		return "the stock program, " + version.Kubernetes() + ","
	}
}

// addMove adds the steps that start the unit, and take the component out of the master.
func (u *unit) addMove(p *procedure) {
	var until string
	switch {
	case u.Component == etcd.Name:
		until = "It copies the data from " + u.spec.Peer.URL() + ", and has no vote until the master hands over."
	case u.Component != apiserver.Name:
		until = "It stands by while another holds the Lease."
	case u.takesMastersPort():
		until = "It restarts until the master frees the port, and requests then fail for a few seconds. To avoid that, put a load balancer at the master's endpoint, and split again."
	default:
		p.step("Make the endpoint " + u.spec.EndpointURL + " lead to " + u.record.URL + " too.")
		until = "It serves beside the master's API server."
	}
	p.step("Start the unit of "+u.Component+". "+until, u.startCommands()...)
	if u.running.Runs(u.Component) {
		p.step(u.removal(), "sudo systemctl reload master   # or: master reload")
	}
}

func (u *unit) startCommands() []string {
	enable := []string{"sudo", "systemctl", "enable", "--now", u.record.Service}
	if u.Component == apiserver.Name {
		enable = slices.Insert(enable, 4, "--no-block")
	}
	return []string{shell.Join("sudo", "cp", u.path(u.record.Service+".service"), "/etc/systemd/system/"), shell.Join(enable...)}
}

func (u *unit) removal() string {
	cfg := u.spec.Config
	edit := "Add " + u.Component + " to `without`"
	if origin := cfg.Origin("with"); slices.Contains(cfg.With, u.Component) && origin != config.OriginDefault && origin != config.OriginCommandLine {
		edit = "Move " + u.Component + " from `with` to `without`"
	}
	if cfg.File() == "" {
		return edit + " in the master's configuration, and reload it:"
	}
	return edit + " in " + shell.Join(cfg.File()) + ", and reload the master:"
}

func (u *unit) warnings() []string {
	var warnings []string
	cfg := u.spec.Config
	byFlag := func(field string) bool { return cfg.Origin(field) == config.OriginCommandLine }
	restart := "Restart it once with " + shell.Join("--without", u.Component) + ", or with its settings in a file."
	switch {
	case !u.running.Runs(u.Component) || u.All && u.Stock && u.Component != etcd.Name:
	case u.configuredByFlag():
		warnings = append(warnings, "the master's command line configures "+u.Component+", so a reload cannot remove that component. Move those flags to a file for --config, and restart the master once.")
	case cfg.File() == "":
		warnings = append(warnings, "the master was started without --config, so a reload has nothing to read. "+restart)
	case byFlag("components") || byFlag("with") && slices.Contains(cfg.With, u.Component):
		warnings = append(warnings, "the master's command line names "+u.Component+", which overrides its configuration file. "+restart)
	}
	if u.component.HasLease() && wiring.IsLoopbackURL(u.spec.EndpointURL) {
		warnings = append(warnings, "the cluster's address, "+u.spec.EndpointURL+", works on this host only. For another, start the master with --bind-address or --endpoint, and split again.")
	}
	return append(warnings, u.notes...)
}

func (u *unit) configuredByFlag() bool {
	return u.spec.Config.Origin(u.component.Section) == config.OriginCommandLine ||
		slices.ContainsFunc(u.plan.Client.Args, func(arg config.Arg) bool { return arg.Origin == config.OriginCommandLine })
}
