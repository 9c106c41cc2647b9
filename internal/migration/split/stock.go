package split

import (
	"cmp"
	"fmt"
	"path/filepath"
	"slices"
	"strconv"

	"github.com/master/master/internal/components/builtin"
	"github.com/master/master/internal/components/gpuextender"
	"github.com/master/master/internal/files/systemd"
	"github.com/master/master/internal/kube/noproxy"
	"github.com/master/master/internal/migration/units"
	"github.com/master/master/internal/pki"
	"github.com/master/master/internal/pki/credentials"
	"github.com/master/master/internal/upstream/flags"
	"github.com/master/master/internal/upstream/globals"
	"github.com/master/master/internal/wiring"
	"github.com/master/master/pkg/config"
)

// writeStock adds the files and the service of a unit that runs upstream's program.
func (u *unit) writeStock() error {
	kubeconfig := u.path(u.kubeconfigFile())
	stock, err := u.describeStock(kubeconfig)
	if err != nil {
		return err
	}
	if u.name(stock.Program); stock.Port == 0 {
		u.name("kube-" + u.Component)
	}
	u.choosePort(stock.Port)
	stock.Flags = stock.Flags.Override(flags.Defaults(
		"authentication-kubeconfig", kubeconfig,
		"authorization-kubeconfig", kubeconfig,
		"client-ca-file", u.path(clientCAFile),
		"tls-cert-file", u.path(units.StatusCertFile),
		"tls-private-key-file", u.path(units.StatusCertFile),
		"bind-address", u.bindAddress(),
		"secure-port", strconv.Itoa(u.StatusPort),
		"profiling", "false",
	))
	// The program calls the API server, and perhaps the GPU extender at the master's address.
	return u.addStockService(stock, noproxy.Entry(u.spec.EndpointURL), u.spec.Advertised.String())
}

// addStockService adds a service that runs a stock program, which calls direct without a proxy.
func (u *unit) addStockService(stock builtin.Stock, direct ...string) error {
	u.lost = slices.Concat(u.lost, stock.Lost, []string{
		"retries within the process: it exits, and systemd starts it again",
		"renewal of its certificates, which last five years",
	})
	u.notes = append(u.notes, stock.Notes...)
	if u.All || u.Program == "" {
		u.Program = filepath.Join(cmp.Or(u.Program, "/usr/local/bin"), stock.Program)
	}
	command := []string{u.Program}
	for _, arg := range stock.Flags {
		command = append(command, arg.String())
	}
	return u.addService(command, "Type=exec", systemd.EnvironmentSetting("NO_PROXY", noproxy.List(direct...)))
}

// processFlags returns the flags that master applies to the whole process, for one of Kubernetes' programs.
func (u *unit) processFlags() config.Args {
	logging := u.spec.Config.Logging
	return slices.Concat(globals.ForStock(u.spec.Globals), flags.Defaults("v", strconv.Itoa(logging.Verbosity), "logging-format", logging.Format))
}

// describeStock asks the component for its stock program, and adds what holds for every such program with a Lease.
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
			Runs: u.spec.Runs(gpuextender.Name) && !u.All, Name: gpuextender.Name, URL: wiring.HTTPSURL(u.spec.Advertised.String(), cfg.GPUExtender.Port),
			ServerName: credentials.StatusName, CAFile: u.spec.PKI().CACert(pki.ServingCA),
		},
	})
	stock.Flags = slices.Concat(stock.Flags, u.processFlags())
	stock.Lost = append([]string{
		"the fence: after losing its Lease, the program may write until it has exited",
		"quick handover: it polls for the Lease, and may not release the Lease when it stops",
	}, stock.Lost...)
	return stock, err
}
