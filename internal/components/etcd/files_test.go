package etcd

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"go.etcd.io/etcd/client/pkg/v3/fileutil"
	"go.etcd.io/etcd/server/v3/embed"
	"go.uber.org/zap"

	"github.com/master/master/internal/storage/datadir"
)

// openNew puts a new file at path, and keeps it open as etcd would.
func openNew(t *testing.T, path string) *os.File {
	t.Helper()
	if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path+".new", []byte("data"), 0o600), os.Rename(path+".new", path)); err != nil {
		t.Fatal(err)
	}
	file, err := os.Open(path)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { file.Close() })
	return file
}

func TestDataFiles(t *testing.T) {
	const database, first, second = "snap/db", "wal/0.wal", "wal/1.wal"
	for name, c := range map[string]struct {
		change func(t *testing.T) error
		want   string
	}{
		"a deleted database":  {func(*testing.T) error { return os.Remove(database) }, "db has been deleted"},
		"a replaced database": {func(t *testing.T) error { openNew(t, database); return nil }, "db has been replaced"},
		"a defragmentation":   {func(t *testing.T) error { return syscall.Flock(int(openNew(t, database).Fd()), syscall.LOCK_EX) }, ""},
		"an emptied segment":  {func(*testing.T) error { return os.Truncate(first, 0) }, "0.wal has been truncated"},
		"a replaced segment":  {func(t *testing.T) error { openNew(t, first); return nil }, "0.wal has been replaced"},
		"a rotation":          {func(t *testing.T) error { openNew(t, second); return os.Remove(first) }, ""},
		"another WAL":         {func(t *testing.T) error { defer openNew(t, second); return os.Rename("wal", "old") }, "0.wal has been deleted"},
	} {
		t.Run(name, func(t *testing.T) {
			dir := datadir.Dir(t.TempDir())
			member := filepath.Join(dir.Etcd(), "member")
			openNew(t, filepath.Join(member, database))
			openNew(t, filepath.Join(member, first))
			t.Chdir(member)
			files, err := newDataFiles(dir, func() func() { return func() {} })
			if err = errors.Join(err, c.change(t)); err != nil {
				t.Fatal(err)
			}
			if lost := files.check(); (lost == nil) != (c.want == "") || lost != nil && !strings.Contains(lost.Error(), c.want) {
				t.Errorf("got %v, want %q", lost, c.want)
			}
		})
	}
}

func TestPurgingSurvivesAMissingDirectory(t *testing.T) {
	cfg := embed.NewConfig()
	cfg.Dir, cfg.MaxWalFiles = t.TempDir(), 1
	p := takeOverPurging(cfg, zap.NewNop())
	if cfg.MaxWalFiles != 0 {
		t.Error("etcd still purges by itself")
	}
	dir := filepath.Join(cfg.Dir, "wal")
	p.once(fileutil.PurgeFileWithDoneNotify, dir, "wal", p.keepWAL)
	openNew(t, dir+"/0.wal")
	openNew(t, dir+"/1.wal")
	p.once(fileutil.PurgeFileWithDoneNotify, dir, "wal", p.keepWAL)
	if left, err := segments(dir); !slices.Equal(left, []string{dir + "/1.wal"}) {
		t.Errorf("%v is left (%v)", left, err)
	}
}
