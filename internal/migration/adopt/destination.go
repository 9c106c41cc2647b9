package adopt

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"github.com/master/master/internal/files/configfile"
	"github.com/master/master/internal/files/userfile"
	"github.com/master/master/internal/pki"
	"github.com/master/master/internal/storage/datadir"
	"github.com/master/master/internal/storage/datastore"
	"github.com/master/master/pkg/config"
)

func (p *Plan) store() pki.Store { return pki.Store(p.Dir.PKI()) }

// checkDataDir accepts a directory that holds no cluster. So that an interrupted run can be
// repeated, it also accepts one that has adopted this cluster and has never run it.
func (p *Plan) checkDataDir() error {
	if err := checkWritable(string(p.Dir), "--data-dir"); err != nil {
		return err
	}
	if p.Dir.IsBeingReplaced() {
		return nil // Apply finishes that, and checks again
	}
	metadata, err := p.Dir.ReadMetadata()
	if err != nil || metadata.Format == 0 && !p.Dir.HasEtcdData() {
		return err
	}
	ca, _ := os.ReadFile(p.store().CACert(pki.ServingCA)) // a missing one is not this cluster's
	// A start writes the kubeconfig, and a restore the last configuration.
	if bytes.Equal(ca, p.keys.cluster.certPEM) && !userfile.MayExist(p.Dir.AdminKubeconfig()) && !userfile.MayExist(p.Dir.LastConfig()) && !metadata.Membership.Clustered {
		return nil
	}
	return fmt.Errorf("the data directory %s is in use: a master runs there, or has run there; "+
		"choose an empty one with --data-dir, or stop that master and move the directory away", p.Dir)
}

// checkOutput accepts a new file, the one that an earlier run wrote, and one without
// settings, as master's package installs it.
func (p *Plan) checkOutput() error {
	if _, within := below(filepath.Join(p.KubeadmDir, liveManifests), p.Output); within {
		return fmt.Errorf("the kubelet would take %s for a pod; choose another --output", p.Output)
	}
	if userfile.MayExist(p.Output) {
		current, err := userfile.ReadInput(p.Output)
		if info, _ := os.Lstat(p.Output); err != nil || !info.Mode().IsRegular() || !bytes.Equal(current, p.text) && hasSettings(p.Output) {
			return fmt.Errorf("%s exists, and would be overwritten; move it away, or choose another --output", p.Output)
		}
	}
	return checkWritable(filepath.Dir(p.Output), "--output")
}

func hasSettings(file string) bool {
	cfg, err := config.Load(file)
	if err != nil {
		return true
	}
	text, err := configfile.Marshal(cfg, "")
	empty, _ := configfile.Marshal(config.Default(), "") // the defaults always encode
	return err != nil || !bytes.Equal(text, empty)
}

func (p *Plan) checkSpace() error {
	if p.data == nil {
		return nil
	}
	// The data is copied once to apply its log, and once more into the new datastore.
	needed := 2*p.data.Size + datastore.NewLogSize
	if err := p.Dir.CheckEtcdLink(); err != nil {
		return err
	}
	free, err := datadir.FreeSpace(nearestExisting(p.Dir.Etcd()))
	if err == nil && free < needed {
		return fmt.Errorf("the adoption needs %s free in %s, which has %s; make room, or choose another --data-dir", needed, p.Dir.Etcd(), free)
	}
	return err
}

// checkWritable fails if files could not be made in a directory, which need not exist yet.
func checkWritable(dir, flag string) error {
	// The slash makes a file in the directory's place fail too.
	if err := unix.Access(nearestExisting(dir)+"/", unix.W_OK|unix.X_OK); err != nil {
		return fmt.Errorf("cannot write to %s: %w; run this as root, or choose another %s", dir, err, flag)
	}
	return nil
}

func nearestExisting(path string) string {
	for !userfile.MayExist(path) {
		path = filepath.Dir(path)
	}
	return path
}
