//go:build system

package system

import (
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/master/master/test/harness"
)

// mountDisk mounts a new file system at path, with a lost+found as mkfs.ext4 leaves it.
func mountDisk(t *testing.T, path, size string) {
	harness.Must(t, os.MkdirAll(path, 0o700))
	if err := syscall.Mount("etcd", path, "tmpfs", 0, "mode=755,size="+size); err != nil {
		t.Fatalf("mounting %s: %v; run the system tests as root", path, err)
	}
	t.Cleanup(func() { _ = syscall.Unmount(path, syscall.MNT_DETACH) })
	harness.Must(t, os.Mkdir(filepath.Join(path, "lost+found"), 0o700))
}

// requireOnDisk checks the entries of a disk, and that the directory's etcd/ still leads to it.
func requireOnDisk(t *testing.T, m *harness.Master, disk string, want ...string) {
	t.Helper()
	entries, err := os.ReadDir(disk)
	harness.Must(t, err)
	var names []string
	for _, entry := range entries {
		names = append(names, entry.Name())
	}
	used, _ := os.Stat(filepath.Join(m.Dir, "etcd"))
	mounted, _ := os.Stat(disk)
	if !slices.Equal(names, want) || !os.SameFile(used, mounted) {
		t.Errorf("%s holds %v, want %v; or etcd/ no longer leads there", disk, names, want)
	}
}

func requireFailure(t *testing.T, result harness.Result, parts ...string) {
	t.Helper()
	if result.Code == 0 {
		t.Errorf("a command that must fail has printed %s", result.Stdout)
	}
	harness.Contains(t, result.Stderr, parts...)
}

// The first master's etcd/ is a mount point, and the second's is a link to another disk.
func TestEtcdOnItsOwnDisk(t *testing.T) {
	t.Parallel()
	first, second := harness.New(t), harness.New(t)
	mounted, linked := filepath.Join(first.Dir, "etcd"), second.Path("disk")
	mountDisk(t, mounted, "1g")
	mountDisk(t, linked, "1g")
	harness.Must(t, os.Mkdir(second.Dir, 0o700))
	harness.Must(t, os.Symlink(linked, filepath.Join(second.Dir, "etcd")))
	firstArgs := []string{"api", "--peer-port", strconv.Itoa(harness.Port(t))}
	secondArgs := []string{"api", "--peer-port", strconv.Itoa(harness.Port(t)), "--join", second.Path("join.yaml")}

	first.StartReady(firstArgs...)
	var ledger harness.Ledger
	harness.Must(t, ledger.Write(t.Context(), first.Client(), 100))
	file := first.Path("cluster.tar.gz")
	first.CLI("snapshot", "save", file)
	first.Stop()
	requireOnDisk(t, first, mounted, "lost+found", "member")

	// A restore needs its room on etcd's disk.
	small := harness.New(t)
	mountDisk(t, filepath.Join(small.Dir, "etcd"), "10m")
	requireFailure(t, small.Try("snapshot", "restore", file), "free on the disk of "+filepath.Join(small.Dir, "etcd"))
	requireOnDisk(t, small, filepath.Join(small.Dir, "etcd"), "lost+found")

	// A bind mount cannot be renamed either, though it is on the same disk.
	bound, source := harness.New(t), t.TempDir()
	harness.Must(t, os.MkdirAll(filepath.Join(bound.Dir, "etcd"), 0o700))
	harness.Must(t, syscall.Mount(source, filepath.Join(bound.Dir, "etcd"), "", syscall.MS_BIND, ""))
	t.Cleanup(func() { _ = syscall.Unmount(filepath.Join(bound.Dir, "etcd"), syscall.MNT_DETACH) })
	if said := bound.CLI("snapshot", "restore", file); strings.Contains(said, "displaced") {
		t.Errorf("an empty disk has been displaced: %s", said)
	}
	requireOnDisk(t, bound, source, "member")

	harness.Contains(t, first.CLI("snapshot", "restore", file), filepath.Join(first.Dir, "displaced"), filepath.Join(mounted, "displaced"))
	requireOnDisk(t, first, mounted, "displaced", "lost+found", "member")
	displaced, _ := filepath.Glob(filepath.Join(first.Dir, "displaced", "*"))
	first.CLI("snapshot", "save", "--data-dir", displaced[0], first.Path("displaced.tar.gz"))
	first.StartReady(firstArgs...)
	ledger.Check(t, first.Client())

	// A join is refused before it uses the invitation up, while the disk is not there.
	first.CLI("member", "invite", "--output", second.Path("join.yaml"))
	absent := harness.New(t)
	harness.Must(t, os.Mkdir(absent.Dir, 0o700))
	harness.Must(t, os.Symlink(absent.Path("unmounted/etcd"), filepath.Join(absent.Dir, "etcd")))
	requireFailure(t, harness.Finish(t, absent.StartCommand(secondArgs...)), "mount that disk")
	second.StartReady(secondArgs...)
	requireOnDisk(t, second, linked, "lost+found", "member")
	harness.Must(t, ledger.Write(t.Context(), second.Client(), 100))

	second.Stop()
	first.Kill()
	second.CLI("member", "recover")
	requireOnDisk(t, second, linked, "displaced", "lost+found", "member")
	second.StartReady(secondArgs...)
	ledger.Check(t, second.Client())

	// When the disk goes away under a running master, the rescue snapshot is restored to a new one.
	harness.Must(t, syscall.Unmount(linked, syscall.MNT_DETACH))
	second.AwaitProblem("newest rescue snapshot")
	second.Terminate()
	mountDisk(t, linked, "1g")
	rescues, _ := filepath.Glob(filepath.Join(second.Dir, "snapshots", "*rescue*"))
	second.CLI("snapshot", "restore", rescues[0])
	requireOnDisk(t, second, linked, "lost+found", "member")
	second.StartReady(secondArgs...)
	ledger.Check(t, second.Client())
}
