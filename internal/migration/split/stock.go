package split

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"

	"github.com/master/master/internal/components/builtin"
	"github.com/master/master/internal/components/gpuextender"
	"github.com/master/master/internal/files/systemd"
	"github.com/master/master/internal/kube/noproxy"
	"github.com/master/master/internal/pki"
	"github.com/master/master/internal/pki/credentials"
	"github.com/master/master/internal/upstream/flags"
	"github.com/master/master/internal/upstream/globals"
	"github.com/master/master/internal/wiring"
)

// writeStock adds the files and the service of a unit that runs upstream's program.
func (u *unit) writeStock() error {
	kubeconfig := u.path(u.kubeconfigFile())
	stock, err := u.describeStock(kubeconfig)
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
	// The program calls the API server, and perhaps the GPU extender at the master's address.
	direct := noproxy.List(noproxy.Entry(u.spec.EndpointURL), u.spec.Advertised.String())
	return u.addService(command, "Type=exec", systemd.EnvironmentSetting("NO_PROXY", direct))
}

// describeStock asks the component for its stock program, and adds what holds for every such program.
func (u *unit) describeStock(kubeconfig string) (builtin.Stock, error) {
	if u.plan.Builtin.Stock == nil {
		return builtin.Stock{}, fmt.Errorf("%s has no stock program; leave out --stock", u.Component)
	}
	cfg, settings := u.spec.Config, u.plan.Client
	settings.Connection.Kubeconfig = kubeconfig
	settings.Args = settings.Args.Override(flags.Defaults("kubeconfig", kubeconfig))
	stock, err := u.plan.Builtin.Stock(builtin.StockRequest{
		Settings: settings, Files: u.files, ClientCertFile: u.path(u.clientCertFile()),
		GPUExtender: builtin.GPUExtender{
			Runs: u.spec.Runs(gpuextender.Name), Name: gpuextender.Name, URL: wiring.HTTPSURL(u.spec.Advertised.String(), cfg.GPUExtender.Port),
			ServerName: credentials.StatusName, CAFile: u.spec.PKI().CACert(pki.ServingCA),
		},
	})
	stock.Flags = slices.Concat(stock.Flags, globals.ForStock(u.spec.Globals), flags.Defaults("v", strconv.Itoa(cfg.Logging.Verbosity), "logging-format", cfg.Logging.Format))
	stock.Lost = append([]string{
		"the fence: after losing its Lease, the program may write until it has exited",
		"retries within the process: it exits, and systemd starts it again",
		"quick handover: it polls for the Lease, and may not release the Lease when it stops",
		"renewal of its certificates, whose expiry `master certs list` shows",
	}, stock.Lost...)
	return stock, err
}
