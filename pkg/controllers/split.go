package controllers

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"k8s.io/kubernetes/cmd/kube-controller-manager/names"

	"github.com/master/master/internal/components/builtin"
	"github.com/master/master/internal/kube/clientconfig"
	"github.com/master/master/internal/upstream/flags"
	"github.com/master/master/pkg/config"
)

// stockPort is where kube-controller-manager serves health and metrics.
const stockPort = 10257

// unit describes how the main component or a group runs in another process.
type unit struct {
	registry registry
	isGroup  bool
	// running are the controllers that it runs.
	running []string
	// flags make kube-controller-manager run them under the same Lease.
	flags config.Args
	notes []string
}

func (m manager) mainUnit(l *layout) unit {
	u := unit{registry: m.registry, running: slices.Concat(l.main.Controllers, l.migrated.Controllers), flags: l.flags}
	var choices []string
	for _, g := range m.groups {
		for _, controller := range l.groups[g.name].Controllers {
			choices = append(choices, "-"+controller)
		}
		if !g.disabledInStock {
			u.notes = append(u.notes, fmt.Sprintf(
				"Its flags disable the controllers of %s. Set disabledInStock: true on that group first, or the group waits while this program leads.", g.name))
		}
	}
	if len(choices) > 0 || len(m.registry) > 0 {
		// The first mention of a controller is the one that counts.
		u.choose(append(choices, l.options.Generic.Controllers...))
	}
	return u
}

func (m manager) groupUnit(l *layout, g group) unit {
	u := unit{registry: m.registry, isGroup: true, running: l.groups[g.name].Controllers, flags: g.flags(l.flags)}
	u.choose(u.running)
	return u
}

// choose sets --controllers, leaving out the added controllers, which the stock program would refuse.
func (u *unit) choose(choices []string) {
	choices = slices.DeleteFunc(slices.Clone(choices), func(choice string) bool { return u.registry.isAdded(strings.TrimPrefix(choice, "-")) })
	u.flags = u.flags.Override(flags.Defaults("controllers", strings.Join(choices, ",")))
}

// keys returns the flags of the CA and the keys that the unit's controllers use,
// and the names of the flags of the other keys, which the unit must not be given.
func (u unit) keys() (used config.Args, unused []string) {
	for _, arg := range u.flags {
		signsCertificates := strings.HasPrefix(arg.Name, "cluster-signing-") && strings.HasSuffix(arg.Name, "-file")
		signsTokens := arg.Name == "service-account-private-key-file"
		switch {
		case signsCertificates && !slices.Contains(u.running, names.CertificateSigningRequestSigningController),
			signsTokens && !slices.Contains(u.running, names.ServiceAccountTokenController):
			unused = append(unused, arg.Name)
		case signsCertificates || signsTokens || arg.Name == "root-ca-file":
			used = append(used, arg)
		}
	}
	return used, unused
}

func (u unit) configure(cfg *config.Config, master builtin.Master) {
	used, unused := u.keys()
	cfg.Controllers.Args = cfg.Controllers.Args.Without(unused...).Override(used).Override(master.Globals)
	if !u.isGroup {
		cfg.Status.ControllersPort = master.Status.ControllersPort
	}
}

func (u unit) stock(request builtin.StockRequest) (stock builtin.Stock, err error) {
	stock = builtin.Stock{Program: "kube-controller-manager", Notes: u.notes}
	if choices, _ := u.flags.Last("controllers"); choices.Value == "" {
		return stock, errors.New("kube-controller-manager has none of this component's controllers; leave out --stock")
	}
	_, unused := u.keys()
	args := u.flags.Without(unused...).
		Override(flags.Defaults("flex-volume-plugin-dir", filepath.Join(request.Files.Dir, "data", "flexvolume"))).
		Override(request.Settings.Args.Only(clientconfig.FlagNames()...)).
		Without("kube-api-accept-content-types")
	if stock.Flags, err = flags.MoveFiles(args, request.Files.Copy); err != nil {
		return stock, err
	}
	if request.Settings.Connection.AcceptContentTypes != "" {
		stock.Lost = append(stock.Lost, "clientConnection.acceptContentTypes, for which it has no flag")
	}
	if slices.Contains(u.running, names.CertificateSigningRequestApprovingController) {
		stock.Lost = append(stock.Lost, "the approval of kubelets' serving certificates, unless certificatesigningrequest-approving-controller is in a group that master runs")
	}
	for _, controller := range u.running {
		if u.registry.isAdded(controller) {
			stock.Lost = append(stock.Lost, "the controller "+controller+", unless it is in a group that this program runs")
		}
	}
	if u.isGroup {
		stock.Lost = append(stock.Lost, "following the group: it runs these controllers whatever the configuration comes to say, so stop it before changing the group")
	} else {
		stock.Port = stockPort
	}
	return stock, nil
}
