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

// splitPlan describes how the main component or a group runs in another process.
type splitPlan struct {
	registry registry
	isGroup  bool
	// running are the controllers that it runs.
	running []string
	// flags make kube-controller-manager run them under the same Lease.
	flags config.Args
	notes []string
}

func (m manager) mainSplitPlan(l *layout) splitPlan {
	p := splitPlan{registry: m.registry, running: slices.Concat(l.main.Controllers, l.migrated.Controllers), flags: l.flags}
	var choices []string
	for _, g := range m.groups {
		for _, controller := range l.groups[g.name].Controllers {
			choices = append(choices, "-"+controller)
		}
		if !g.disabledInStock {
			p.notes = append(p.notes, fmt.Sprintf(
				"Its flags disable the controllers of %s. Set disabledInStock: true on that group first, or the group waits while this program leads.", g.name))
		}
	}
	if len(choices) > 0 || len(m.registry) > 0 {
		// The first mention of a controller is the one that counts.
		p.choose(append(choices, l.options.Generic.Controllers...))
	}
	return p
}

func (m manager) groupSplitPlan(l *layout, g group) splitPlan {
	p := splitPlan{registry: m.registry, isGroup: true, running: l.groups[g.name].Controllers, flags: g.flags(l.flags)}
	p.choose(p.running)
	return p
}

// choose sets --controllers, leaving out the added controllers, which the stock program would refuse.
func (p *splitPlan) choose(choices []string) {
	choices = slices.DeleteFunc(slices.Clone(choices), func(choice string) bool { return p.registry.isAdded(strings.TrimPrefix(choice, "-")) })
	p.flags = p.flags.Override(flags.Defaults("controllers", strings.Join(choices, ",")))
}

// keys returns the CA and key flags that the running controllers use, and the names of
// the other key flags, which the split-out process must not be given.
func (p splitPlan) keys() (used config.Args, unused []string) {
	for _, arg := range p.flags {
		signsCertificates := strings.HasPrefix(arg.Name, "cluster-signing-") && strings.HasSuffix(arg.Name, "-file")
		signsTokens := arg.Name == "service-account-private-key-file"
		switch {
		case signsCertificates && !slices.Contains(p.running, names.CertificateSigningRequestSigningController),
			signsTokens && !slices.Contains(p.running, names.ServiceAccountTokenController):
			unused = append(unused, arg.Name)
		case signsCertificates || signsTokens || arg.Name == "root-ca-file":
			used = append(used, arg)
		}
	}
	return used, unused
}

func (p splitPlan) configure(cfg *config.Config, master builtin.Master) {
	used, unused := p.keys()
	cfg.Controllers.Args = cfg.Controllers.Args.Without(unused...).Override(used).Override(master.Globals)
	if !p.isGroup {
		cfg.Status.ControllersPort = master.Status.ControllersPort
	}
}

func (p splitPlan) stock(request builtin.StockRequest) (stock builtin.Stock, err error) {
	stock = builtin.Stock{Program: "kube-controller-manager", Notes: p.notes}
	if choices, _ := p.flags.Last("controllers"); choices.Value == "" {
		return stock, errors.New("kube-controller-manager has none of this component's controllers; leave out --stock")
	}
	_, unused := p.keys()
	args := p.flags.Without(unused...).
		Override(flags.Defaults("flex-volume-plugin-dir", filepath.Join(request.Files.Dir, "data", "flexvolume"))).
		Override(request.Settings.Args.Only(clientconfig.FlagNames()...)).
		Without("kube-api-accept-content-types")
	if stock.Flags, err = flags.MoveFiles(args, request.Files.Copy); err != nil {
		return stock, err
	}
	if request.Settings.Connection.AcceptContentTypes != "" {
		stock.Lost = append(stock.Lost, "clientConnection.acceptContentTypes, for which it has no flag")
	}
	if slices.Contains(p.running, names.CertificateSigningRequestApprovingController) {
		stock.Lost = append(stock.Lost, "the approval of kubelets' serving certificates, unless certificatesigningrequest-approving-controller is in a group that master runs")
	}
	for _, controller := range p.running {
		if p.registry.isAdded(controller) {
			stock.Lost = append(stock.Lost, "the controller "+controller+", unless it is in a group that this program runs")
		}
	}
	if p.isGroup {
		stock.Lost = append(stock.Lost, "changes to the group: the stock program keeps running these controllers, so stop it before changing the group")
	} else {
		stock.Port = stockPort
	}
	return stock, nil
}
