// Package datadir is the layout of a data directory, its lock, and the record
// of what has run in it.
package datadir

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
)

// Dir is the absolute path of a data directory.
type Dir string

// Find returns the directory named by path, or when that is empty by
// MASTER_DATA_DIR, or else the default for this user. It need not exist.
func Find(path string) (Dir, error) {
	if path == "" {
		path = os.Getenv("MASTER_DATA_DIR")
	}
	if path == "" {
		var err error
		if path, err = userDefault(); err != nil {
			return "", err
		}
	}
	absolute, err := filepath.Abs(path)
	if err != nil {
		return "", fmt.Errorf("data directory %s: %w", path, err)
	}
	return Dir(absolute), nil
}

func userDefault() (string, error) {
	if os.Geteuid() == 0 {
		return "/var/lib/master", nil
	}
	if data := os.Getenv("XDG_DATA_HOME"); filepath.IsAbs(data) {
		return filepath.Join(data, "master"), nil
	}
	home, err := os.UserHomeDir()
	if err != nil {
		return "", errors.New("there is no home directory for the data; pass --data-dir or set MASTER_DATA_DIR")
	}
	return filepath.Join(home, ".local", "share", "master"), nil
}

func (d Dir) join(names ...string) string { return filepath.Join(string(d), filepath.Join(names...)) }

// AdminKubeconfig is the kubeconfig of the cluster's administrator.
func (d Dir) AdminKubeconfig() string { return d.join("admin.kubeconfig") }

// Kubeconfig is the kubeconfig of a component of this process.
func (d Dir) Kubeconfig(component string) string {
	return d.join("kubeconfigs", component+".kubeconfig")
}

// PKI holds keys and certificates.
func (d Dir) PKI() string { return d.join("pki") }

// Etcd holds the embedded datastore.
func (d Dir) Etcd() string { return d.join("etcd") }

// Snapshots is where snapshots go unless configured otherwise.
func (d Dir) Snapshots() string { return d.join("snapshots") }

// LastConfig is the configuration that last ran here, flags included.
func (d Dir) LastConfig() string { return d.join("last-config.yaml") }

// Restored holds the configuration that came with a restored snapshot.
func (d Dir) Restored() string { return d.join("restored") }

// Run holds sockets and generated files. Nothing in it needs a backup.
func (d Dir) Run() string { return d.join("run") }
