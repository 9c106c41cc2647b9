package split

import (
	"errors"
	"os"

	"github.com/master/master/internal/configfile"
	"github.com/master/master/internal/controllers"
	"github.com/master/master/internal/scheduler"
	"github.com/master/master/internal/upstream/flags"
	"github.com/master/master/pkg/config"
)

// writeOurs adds the configuration and the service of a unit that runs master.
func (u *unit) writeOurs() error {
	u.service = "master-" + u.Component
	u.choosePort(0)
	cfg, err := u.config()
	if err != nil {
		return err
	}
	// A process with a kubeconfig assumes no ranges.
	text, err := configfile.Marshal(cfg, "", "serviceCIDRs", "podCIDRs")
	if err != nil {
		return err
	}
	if u.Program == "" {
		if u.Program, err = os.Executable(); err != nil {
			return err
		}
	}
	command := []string{u.Program, "start", "--config", u.files.Add("master.yaml", text), "--data-dir", u.path("data")}
	return u.addService(command, "Type=notify", "WatchdogSec=60", "ExecReload=/bin/kill -HUP $MAINPID")
}

// config keeps of the master's configuration what bears on the component.
func (u *unit) config() (*config.Config, error) {
	all, err := u.plane.UnitConfig(u.Component)
	if err != nil {
		return nil, err
	}
	shared := []string{"endpoint", "serviceCIDRs", "podCIDRs", "featureGates", "logging", "supervisor", "clientConnection", "leaderElection"}
	cfg := configfile.Extract(&all, append(shared, u.component.Sections...)...)
	err = errors.Join(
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
	cfg.Components, cfg.Kubeconfig = []string{u.Component}, config.Path(u.kubeconfigFile())
	cfg.BindAddress, cfg.StatusPort = u.bindAddress(), u.StatusPort
	cfg.Status = config.Status{CertFile: statusCertFile, KeyFile: statusCertFile, ClientCAFile: clientCAFile}
	switch u.Component {
	case scheduler.Name:
		cfg.Status.SchedulerPort = all.Status.SchedulerPort
	case controllers.Name:
		cfg.Status.ControllersPort = all.Status.ControllersPort
	}
	return cfg, err
}

func (u *unit) takeFile(path string) (string, error) {
	if path == "" {
		return "", nil
	}
	if info, err := os.Stat(path); err == nil && info.IsDir() {
		u.notes = append(u.notes, "the unit reads the folder "+path+", which is not copied.")
		return path, nil
	}
	return u.files.Copy(path)
}
