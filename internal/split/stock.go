package split

import (
	"cmp"
	"strconv"

	"github.com/master/master/internal/upstream/flags"
)

// writeStock adds the files and the service of a unit that runs upstream's program.
func (u *unit) writeStock() error {
	kubeconfig := u.path(u.kubeconfigFile())
	settings := u.settings
	settings.Connection.Kubeconfig = kubeconfig
	settings.Args = settings.Args.Override(flags.Defaults("kubeconfig", kubeconfig))
	stock, err := u.plane.StockFor(u.Component, settings, u.files)
	if err != nil {
		return err
	}
	u.service, u.lost, u.notes = stock.Program, stock.Lost, stock.Notes
	if stock.Port == 0 {
		u.service = "kube-" + u.Component
	}
	u.choosePort(stock.Port)
	u.Program = cmp.Or(u.Program, "/usr/local/bin/"+stock.Program)

	command := []string{u.Program}
	for _, arg := range stock.Flags.Override(flags.Defaults(
		"authentication-kubeconfig", kubeconfig,
		"authorization-kubeconfig", kubeconfig,
		"client-ca-file", u.path(clientCAFile),
		"tls-cert-file", u.path(statusCertFile),
		"tls-private-key-file", u.path(statusCertFile),
		"bind-address", u.bindAddress(),
		"secure-port", strconv.Itoa(u.StatusPort),
		"profiling", "false",
	)) {
		command = append(command, arg.String())
	}
	return u.addService(command, "Type=exec")
}
