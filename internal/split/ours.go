package split

import (
	"bytes"
	"errors"
	"os"
	"reflect"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/master/master/internal/upstream/flags"
	"github.com/master/master/pkg/config"
)

const configFile = "master.yaml"

// writeOurs adds the configuration and the service of a unit that runs master.
func (u *unit) writeOurs() error {
	u.service = "master-" + u.Component
	u.choosePort(0)
	cfg, err := u.config()
	if err != nil {
		return err
	}
	var text bytes.Buffer
	encoder := yaml.NewEncoder(&text)
	encoder.SetIndent(2)
	if err := errors.Join(encoder.Encode(cfg), encoder.Close()); err != nil {
		return err
	}
	if u.Program == "" {
		if u.Program, err = os.Executable(); err != nil {
			return err
		}
	}
	command := []string{u.Program, "start", "--config", u.files.Add(configFile, text.Bytes()), "--data-dir", u.path("data")}
	return u.addService(command, "Type=notify", "WatchdogSec=60", "ExecReload=/bin/kill -HUP $MAINPID")
}

// config keeps of the master's configuration what bears on the component.
func (u *unit) config() (*config.Config, error) {
	all, err := u.plane.UnitConfig(u.Component)
	if err != nil {
		return nil, err
	}
	cfg := &config.Config{
		APIVersion: config.APIVersion, Kind: config.Kind,
		Endpoint: all.Endpoint, ServiceCIDRs: all.ServiceCIDRs, PodCIDRs: all.PodCIDRs, FeatureGates: all.FeatureGates,
		Logging: all.Logging, Supervisor: all.Supervisor, Client: all.Client,
	}
	from, to := reflect.ValueOf(all), reflect.ValueOf(cfg).Elem()
	for field := range from.Type().Fields() {
		if key, _, _ := strings.Cut(field.Tag.Get("yaml"), ","); key != "" && slices.Contains(u.component.Sections, key) {
			to.FieldByIndex(field.Index).Set(from.FieldByIndex(field.Index))
		}
	}
	if err := u.takeFiles(to); err != nil {
		return nil, err
	}
	cfg.Components, cfg.Kubeconfig = []string{u.Component}, config.Path(u.kubeconfigFile())
	cfg.BindAddress, cfg.StatusPort = u.bindAddress(), u.StatusPort
	cfg.Status = config.Status{CertFile: statusCertFile, KeyFile: statusCertFile, ClientCAFile: clientCAFile}
	return cfg, nil
}

// takeFiles copies the files that settings name, and points the settings at the
// copies. It replaces lists rather than edit them: they are the running master's.
func (u *unit) takeFiles(settings reflect.Value) error {
	switch value := settings.Addr().Interface().(type) {
	case *config.ClientConnection:
		value.Kubeconfig = "" // the unit has credentials of its own
		return nil
	case *config.Path:
		path, err := u.takeFile(string(*value))
		*value = config.Path(path)
		return err
	case *config.Args:
		var err error
		*value, err = flags.MoveFiles(value.Without("kubeconfig"), u.takeFile)
		return err
	}
	var errs []error
	switch settings.Kind() {
	case reflect.Struct:
		for field, value := range settings.Fields() {
			if field.IsExported() {
				errs = append(errs, u.takeFiles(value))
			}
		}
	case reflect.Slice:
		settings.Set(reflect.AppendSlice(reflect.Zero(settings.Type()), settings))
		for _, item := range settings.Seq2() {
			errs = append(errs, u.takeFiles(item))
		}
	}
	return errors.Join(errs...)
}

func (u *unit) takeFile(path string) (string, error) {
	if path == "" {
		return "", nil
	}
	if info, err := os.Stat(path); err == nil && info.IsDir() {
		u.notes = append(u.notes, "The unit reads the folder "+path+", which is not copied.")
		return path, nil
	}
	return u.files.Copy(path)
}
