package config

import (
	"errors"
	"fmt"
	"path/filepath"
	"reflect"

	"github.com/master/master/internal/userfile"
)

// Load reads a YAML or JSON file over [Default]. It reports every unknown key
// and wrong type at once, each with its line. Call [Config.Validate] after
// applying any overrides.
func Load(path string) (*Config, error) {
	root, err := userfile.ReadDocument(path)
	if err != nil {
		return nil, err
	}
	cfg := Default()
	if root == nil {
		return cfg, nil
	}
	dir, err := filepath.Abs(filepath.Dir(path))
	if err != nil {
		return nil, err
	}
	d := decoder{file: path, dir: dir, origins: map[string]string{}}
	d.decode(root, reflect.ValueOf(cfg).Elem(), "")
	cfg.origins = d.origins
	// Another program's file would otherwise be buried in unknown keys.
	if cfg.APIVersion != APIVersion || cfg.Kind != Kind {
		return nil, fmt.Errorf("%s is a %s %s; master reads apiVersion: %s, kind: %s",
			path, cfg.APIVersion, cfg.Kind, APIVersion, Kind)
	}
	if err := errors.Join(d.errs...); err != nil {
		return nil, err
	}
	return cfg, nil
}
