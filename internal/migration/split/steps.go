package split

import (
	"fmt"
	"slices"
	"strings"

	"github.com/master/master/internal/files/shell"
	"github.com/master/master/internal/upstream/version"
	"github.com/master/master/internal/wiring"
	"github.com/master/master/pkg/config"
)

// steps tells the operator the rest of the procedure.
func (u *unit) steps() string {
	var out strings.Builder
	number := 0
	step := func(text string, commands ...string) {
		number++
		fmt.Fprintf(&out, "\n%d. %s\n", number, text)
		for _, command := range commands {
			fmt.Fprintf(&out, "     %s\n", command)
		}
	}
	program, scrape := "master", []string{"master", "scrape-config", "--target", u.statusAddress()}
	if u.Stock {
		program, scrape = "the stock program, "+version.Kubernetes()+",", []string{"master", "scrape-config", "--stock", u.Component + "=" + u.statusAddress()}
	}

	fmt.Fprintf(&out, "Wrote %s in %s. The rights in rbac.yaml are granted already.\n", strings.Join(u.files.Files.Names(), ", "), shell.Join(u.Dir))
	step(fmt.Sprintf("The unit's host needs that directory at the same path, and %s at %s.", program, shell.Join(u.Program)))
	step("Start the unit there. It stands by while another holds the Lease.",
		shell.Join("sudo", "cp", u.path(u.service+".service"), "/etc/systemd/system/"),
		shell.Join("sudo", "systemctl", "enable", "--now", u.service))
	if u.runsHere {
		step(u.removal(), "sudo systemctl reload master   # or: master reload")
	}
	step("Scrape the unit, with its own address if it is on another host:", shell.Join(scrape...))

	if len(u.lost) > 0 {
		fmt.Fprintf(&out, "\nWith the stock program you lose:\n  - %s\n", strings.Join(u.lost, "\n  - "))
	}
	for _, note := range slices.Concat(u.warnings(), u.notes) {
		fmt.Fprintf(&out, "\nWarning: %s\n", note)
	}
	return out.String()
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
	case !u.runsHere:
	case u.configuredByFlag():
		warnings = append(warnings, "the master's command line configures "+u.Component+", so a reload cannot remove that component. Move those flags to a file for --config, and restart the master once.")
	case cfg.File() == "":
		warnings = append(warnings, "the master was started without --config, so a reload has nothing to read. "+restart)
	case byFlag("components") || byFlag("with") && slices.Contains(cfg.With, u.Component):
		warnings = append(warnings, "the master's command line names "+u.Component+", which overrides its configuration file. "+restart)
	}
	if wiring.IsLoopbackURL(u.spec.EndpointURL) {
		warnings = append(warnings, "the cluster's address, "+u.spec.EndpointURL+", works on this host only. For another, start the master with --bind-address or --endpoint, and split again.")
	}
	return warnings
}

func (u *unit) configuredByFlag() bool {
	return u.spec.Config.Origin(u.component.Section) == config.OriginCommandLine ||
		slices.ContainsFunc(u.plan.Client.Args, func(arg config.Arg) bool { return arg.Origin == config.OriginCommandLine })
}
