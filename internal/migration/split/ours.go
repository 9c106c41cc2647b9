package split

import (
	"errors"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/master/master/internal/components/builtin"
	"github.com/master/master/internal/files/configfile"
	"github.com/master/master/internal/files/systemd"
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
	// The ranges are written even if they are the defaults, because a process with a
	// kubeconfig does not assume them.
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
	reload := systemd.CommandSetting("ExecReload", u.Program, "reload", "--data-dir", u.path("data"))
	// systemd applies the start timeout to a reload too, and master bounds its own.
	return u.addService(command, "Type=notify", "WatchdogSec=60", "TimeoutStartSec=infinity", reload)
}

// config returns the parts of the master's configuration that affect the component.
func (u *unit) config() (*config.Config, error) {
	master := u.spec.Config
	shared := []string{"serviceCIDRs", "podCIDRs", "clusterDomain", "logging", "supervisor", "clientConnection", "leaderElection"}
	cfg := configfile.Extract(master, slices.Concat(shared, []string{u.component.Section}, u.component.AlsoReads)...)
	cfg.Endpoint, cfg.FeatureGates = strings.TrimPrefix(u.spec.EndpointURL, "https://"), map[string]bool{}
	for _, arg := range u.spec.Globals.Only("feature-gates") {
		gate, value, _ := strings.Cut(arg.Value, "=")
		cfg.FeatureGates[gate], _ = strconv.ParseBool(value) // wiring has checked the value
	}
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
	cfg.Components, cfg.Kubeconfig = []string{u.Component}, config.Path(u.kubeconfigFile())
	cfg.BindAddress, cfg.StatusPort = u.bindAddress(), u.StatusPort
	cfg.Status.CertFile, cfg.Status.KeyFile, cfg.Status.ClientCAFile = statusCertFile, statusCertFile, clientCAFile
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
