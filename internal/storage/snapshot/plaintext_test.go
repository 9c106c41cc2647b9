package snapshot

import (
	"bytes"
	"errors"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"filippo.io/age"
	etcddir "go.etcd.io/etcd/server/v3/storage/datadir"

	"github.com/master/master/internal/storage/datadir"
	"github.com/master/master/pkg/config"
)

func newRecipients(t *testing.T) []string {
	identity, err := age.GenerateX25519Identity()
	must(t, err)
	return []string{identity.Recipient().String()}
}

func TestTheCommandGetsNoPlainFileOnceThereAreRecipients(t *testing.T) {
	store, offsite := t.TempDir(), t.TempDir()
	cfg := &config.Config{Snapshots: config.Snapshots{Command: []string{"cp", "{}", offsite}, Recipients: newRecipients(t)}}
	var log bytes.Buffer
	s := &Scheduler{Log: slog.New(slog.NewTextHandler(&log, nil)), Config: func() *config.Config { return cfg }}
	for name, want := range map[string]bool{"earlier" + extension: false, "later" + extension + EncryptedExtension: true} {
		must(t, os.WriteFile(filepath.Join(store, name), nil, 0o600))
		must(t, s.copy(t.Context(), filepath.Join(store, name)))
		if _, err := os.Stat(filepath.Join(offsite, name)); (err == nil) != want || strings.Contains(log.String(), name) == want {
			t.Errorf("the copy of %s: %v; the log has %q", name, err, &log)
		}
	}
}

func TestAKillDuringASaveWouldLeaveNoDatabase(t *testing.T) {
	dir := datadir.Dir(t.TempDir())
	must(t, dir.UpdateMetadata(func(metadata *datadir.Metadata) { metadata.HasDatastore = true }))
	// A pipe in place of the database holds the save in the middle of its copy.
	database := etcddir.ToBackendFileName(dir.Etcd())
	must(t, errors.Join(os.MkdirAll(filepath.Dir(database), 0o700), syscall.Mkfifo(database, 0o600)))
	pipe, err := os.OpenFile(database, os.O_RDWR, 0)
	must(t, err)
	path, options := filepath.Join(t.TempDir(), "saved"), Options{Recipients: newRecipients(t)}
	saved := make(chan error)
	go func() {
		_, err := Save(t.Context(), dir, path, options)
		pipe.Close() // the write below must end if the save fails early
		saved <- err
	}()
	_, err = pipe.Write(make([]byte, 4<<20)) // more than a pipe holds
	left, _ := filepath.Glob(filepath.Join(dir.Run(), partialPattern))
	pipe.Close()
	if failure := <-saved; err != nil || len(left) > 0 {
		t.Errorf("during the copy (%v), there were %v; the save ended with %v", err, left, failure)
	}
}
