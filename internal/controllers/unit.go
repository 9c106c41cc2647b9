package controllers

import (
	"slices"
	"strings"

	"k8s.io/client-go/tools/cache"
	"k8s.io/kubernetes/cmd/kube-controller-manager/names"

	"github.com/master/master/internal/upstream/flags"
	"github.com/master/master/pkg/config"
)

// Unit is what one of these components needs to run in another process.
type Unit struct {
	// Files are the flags that name the cluster's CA and those of its keys that
	// the component's controllers use.
	Files config.Args
	// UnusedKeys names the flags of the other keys.
	UnusedKeys []string
	// StockFlags make kube-controller-manager run the same controllers under the
	// same Lease.
	StockFlags config.Args
	// ApprovesKubelets is whether master's own approver runs among its controllers.
	ApprovesKubelets bool
	// SecondLeases are those that it takes besides its own.
	SecondLeases []cache.ObjectName
}

// Unit describes the main component or a group, by name.
func (o Options) Unit(name string) (Unit, error) {
	l, err := o.layOut()
	if err != nil {
		return Unit{}, err
	}
	unit := Unit{StockFlags: l.flags, SecondLeases: l.secondLeases()}
	running := slices.Concat(l.main.Controllers, l.migrated.Controllers)
	var choices []string
	for _, group := range o.Groups {
		if group.Name == name {
			running = l.groups[name].Controllers
			unit = Unit{StockFlags: group.flags(l.flags).Override(flags.Defaults("controllers", strings.Join(running, ",")))}
			choices = nil
			break
		}
		for _, member := range l.groups[group.Name].Controllers {
			choices = append(choices, "-"+member)
		}
	}
	if len(choices) > 0 {
		// The first mention of a controller is the one that counts.
		unit.StockFlags = l.flags.Override(flags.Defaults("controllers", strings.Join(append(choices, l.options.Generic.Controllers...), ",")))
	}

	unit.ApprovesKubelets = slices.Contains(running, names.CertificateSigningRequestApprovingController)
	for _, arg := range l.flags {
		signs := strings.HasPrefix(arg.Name, "cluster-signing-") && strings.HasSuffix(arg.Name, "-file")
		mints := arg.Name == "service-account-private-key-file"
		switch {
		case signs && !slices.Contains(running, names.CertificateSigningRequestSigningController),
			mints && !slices.Contains(running, names.ServiceAccountTokenController):
			unit.UnusedKeys = append(unit.UnusedKeys, arg.Name)
		case signs || mints || arg.Name == "root-ca-file":
			unit.Files = append(unit.Files, arg)
		}
	}
	unit.StockFlags = unit.StockFlags.Without(unit.UnusedKeys...)
	return unit, nil
}
