package split

import (
	"errors"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/master/master/internal/components/apiserver"
	"github.com/master/master/internal/components/builtin"
	"github.com/master/master/internal/files/configfile"
	"github.com/master/master/internal/files/systemd"
	"github.com/master/master/internal/migration/units"
	"github.com/master/master/internal/upstream/flags"
	"github.com/master/master/pkg/config"
)

// writeOurs adds the configuration and the service of a unit that runs a component with a Lease.
func (u *unit) writeOurs() error {
	u.name("master-" + u.Component)
	cfg, err := u.config("serviceCIDRs", "podCIDRs", "clusterDomain", "clientConnection", "leaderElection")
	if err != nil {
		return err
	}
	cfg.Kubeconfig = config.Path(u.kubeconfigFile())
	useStatusCredentials(cfg)
	// The ranges are written even if they are the defaults, because a process with a
	// kubeconfig does not assume them.
	return u.addMasterService(cfg, "serviceCIDRs", "podCIDRs")
}

func useStatusCredentials(cfg *config.Config) {
	cfg.Status.CertFile, cfg.Status.KeyFile, cfg.Status.ClientCAFile = units.StatusCertFile, units.StatusCertFile, clientCAFile
}

// addMasterService adds a configuration, with the explicit settings even if they are the
// defaults, and a service that runs master with it.
func (u *unit) addMasterService(cfg *config.Config, explicit ...string) error {
	text, err := configfile.Marshal(cfg, "", explicit...)
	if err != nil {
		return err
	}
	if u.Program == "" {
		if u.Program, err = os.Executable(); err != nil {
			return err
		}
	}
	command := []string{u.Program, "start", "--config", u.files.Add("master.yaml", text), "--data-dir", u.path(units.DataDir)}
	reload := systemd.CommandSetting("ExecReload", u.Program, "reload", "--data-dir", u.path(units.DataDir))
	// systemd applies the start timeout to a reload too, and master bounds its own.
	settings := []string{"Type=notify", "WatchdogSec=60", "TimeoutStartSec=infinity", reload}
	if u.Component == apiserver.Name {
		settings = append(settings, "FileDescriptorStoreMax=1") // it keeps the port open during a restart
	}
	return u.addService(command, settings...)
}

// config returns the component's part of the master's configuration, and the named settings.
// The files that those name are copied.
func (u *unit) config(shared ...string) (*config.Config, error) {
	master := u.spec.Config
	cfg := configfile.Extract(master, slices.Concat(shared, []string{"logging", "supervisor", u.component.Section}, u.component.AlsoReads)...)
	cfg.Endpoint, cfg.FeatureGates = strings.TrimPrefix(u.spec.EndpointURL, "https://"), map[string]bool{}
	for _, arg := range u.spec.Globals.Only("feature-gates") {
		gate, value, _ := strings.Cut(arg.Value, "=")
		cfg.FeatureGates[gate], _ = strconv.ParseBool(value) // wiring has checked the value
	}
	cfg.Etcd.JoinFile, cfg.Etcd.Args, cfg.APIServer.Args = "", cfg.Etcd.Args.Without(etcdAddressFlags...), cfg.APIServer.Args.Without(apiserver.EtcdClientFlags...)
	if configure := u.plan.Builtin.ConfigureUnit; configure != nil {
		configure(cfg, builtin.Master{Globals: u.spec.Globals.Without("feature-gates"), Status: master.Status})
	}
	err := errors.Join(
		// The unit has credentials of its own.
		configfile.Edit(cfg, func(connection *config.ClientConnection) error {
			connection.Kubeconfig = ""
			return nil
		}),
		configfile.Edit(cfg, func(args *config.Args) (err error) {
			*args, err = flags.MoveFiles(args.Without("kubeconfig"), u.takeFile)
			return err
		}),
		configfile.Edit(cfg, func(path *config.Path) error {
			taken, err := u.takeFile(string(*path))
			*path = config.Path(taken)
			return err
		}),
	)
	u.choosePort(0)
	cfg.Components, cfg.BindAddress, cfg.StatusPort = []string{u.Component}, u.bindAddress(), u.StatusPort
	return cfg, err
}

func (u *unit) takeFile(path string) (string, error) {
	if path == "" {
		return "", nil
	}
	if info, err := os.Stat(path); err == nil && info.IsDir() {
		u.notes, u.folders = append(u.notes, "the unit reads the folder "+path+", which is not copied."), append(u.folders, path)
		return path, nil
	}
	return u.files.Copy(path)
}
