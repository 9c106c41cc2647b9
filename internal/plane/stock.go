package plane

import (
	"fmt"
	"slices"
	"strconv"

	"github.com/master/master/internal/bundle"
	"github.com/master/master/internal/controllers"
	"github.com/master/master/internal/locked"
	"github.com/master/master/internal/scheduler"
	"github.com/master/master/internal/upstream/flags"
	"github.com/master/master/pkg/config"
)

// Stock is an upstream program that can take a component's place.
type Stock struct {
	Program string
	// Port is where it serves health and metrics by default, or 0 for a group,
	// whose program may run beside the main one.
	Port  int
	Flags config.Args
	// Lost names what master does for the component and the program does not.
	Lost []string
	// Notes are further things for the operator to do or know.
	Notes []string
}

// StockFor returns the equivalent of a component, and adds the files that its
// flags name. settings are the component's, with the program's kubeconfig.
func (p *Plane) StockFor(name string, settings locked.Settings, files *bundle.Builder) (stock Stock, err error) {
	switch p.settingsOwner(name) {
	case scheduler.Name:
		stock, err = p.stockScheduler(settings, files)
	case controllers.Name:
		stock, err = p.stockControllers(name, settings, files)
	default:
		err = fmt.Errorf("%s has no stock program; leave out --stock", name)
	}
	stock.Flags = slices.Concat(stock.Flags, p.Globals, flags.Defaults(
		"v", strconv.Itoa(p.Config.Logging.Verbosity), "logging-format", p.Config.Logging.Format))
	stock.Lost = append([]string{
		"the fence: after losing its Lease it may write until it has exited",
		"retries within the process: it exits, and systemd starts it again",
		"quick handover: it polls a Lease that it wants, and may leave its own to expire",
		"renewal of its certificates, whose expiry `master certs list` shows",
	}, stock.Lost...)
	return stock, err
}

func (p *Plane) stockControllers(name string, settings locked.Settings, files *bundle.Builder) (Stock, error) {
	stock := Stock{Program: "kube-controller-manager"}
	unit, err := p.ControllersUnit(name)
	if err != nil {
		return stock, err
	}
	client := settings.Args.Only(locked.FlagNames()...)
	own := unit.StockFlags.Override(flags.Defaults("flex-volume-plugin-dir", files.Dir+"/data/flexvolume"))
	if stock.Flags, err = flags.MoveFiles(own.Override(client).Without("kube-api-accept-content-types"), files.Copy); err != nil {
		return stock, err
	}
	if settings.Connection.AcceptContentTypes != "" {
		stock.Lost = append(stock.Lost, "clientConnection.acceptContentTypes, for which it has no flag")
	}
	if unit.ApprovesKubelets {
		stock.Lost = append(stock.Lost, "the approval of kubelets' serving certificates, unless certificatesigningrequest-approving-controller is in a group that master runs")
	}
	if name != controllers.Name {
		stock.Lost = append(stock.Lost, "following the group: it runs these controllers whatever the configuration comes to say, so stop it before changing the group")
		return stock, nil
	}
	stock.Port = 10257
	for _, group := range p.groups {
		if !group.DisabledInStock {
			stock.Notes = append(stock.Notes, fmt.Sprintf(
				"Its flags disable the controllers of %s. Set disabledInStock: true on that group first, or the group waits while this program leads.", group.Name))
		}
	}
	return stock, nil
}

// ControllersUnit describes the named component if it is the controllers or a
// group of them, and is empty for any other.
func (p *Plane) ControllersUnit(name string) (controllers.Unit, error) {
	if p.settingsOwner(name) != controllers.Name {
		return controllers.Unit{}, nil
	}
	return p.controllerOptions().Unit(name)
}
