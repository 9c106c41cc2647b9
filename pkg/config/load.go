package config

import (
	"fmt"
	"path/filepath"
	"reflect"

	"github.com/master/master/internal/files/abridge"
	"github.com/master/master/internal/files/userfile"
)

// Load reads a YAML or JSON file over [Default]. It reports every unknown key
// and wrong type at once, each with its line, and beside those errors returns
// the settings that it could read. Call [Config.Validate] after applying any overrides.
func Load(path string) (*Config, error) {
	documents, err := userfile.ReadDocuments(path)
	if err != nil {
		return nil, err
	}
	cfg := Default()
	if cfg.file, err = filepath.Abs(path); err != nil || len(documents) == 0 {
		return cfg, err
	}
	d := decoder{file: path, dir: filepath.Dir(cfg.file), origins: map[string]string{}}
	d.decode(documents[0], reflect.ValueOf(cfg).Elem(), "")
	cfg.origins = d.origins
	// The header is checked first, so that another program's file gives one error and
	// not a list of unknown keys.
	if cfg.APIVersion != APIVersion || cfg.Kind != Kind {
		return nil, fmt.Errorf("%s is a %.100s %.100s; master reads apiVersion: %s, kind: %s, and `master config import` converts kubeadm's, k3s's and OpenShift 3's",
			path, cfg.APIVersion, cfg.Kind, APIVersion, Kind)
	}
	if len(documents) > 1 {
		d.fail(documents[1], "", "a second document begins here; keep one in this file")
	}
	return cfg, abridge.Join(d.errs)
}

// File is the absolute path of the file that c was loaded from, if any.
func (c *Config) File() string { return c.file }
