package datadir

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/master/master/internal/files/atomicfile"
	"github.com/master/master/internal/files/userfile"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// clusterFiles has a file for each part of a cluster.
func clusterFiles(dir Dir) []string {
	files := dir.state()
	files[slices.Index(files, dir.Etcd())] = filepath.Join(dir.Etcd(), memberName, "db")
	return append(files, dir.BootstrapMarker())
}

// linkEtcd makes etcd/ a link to a directory that already holds something else.
func linkEtcd(t *testing.T, dir Dir) (disk string) {
	disk = t.TempDir()
	must(t, os.Mkdir(filepath.Join(disk, "lost+found"), 0o700))
	must(t, os.Symlink(disk, dir.Etcd()))
	return disk
}

// interruptAfter makes the rename after the allowed ones fail.
func interruptAfter(t *testing.T, allowed int) {
	t.Cleanup(func() { rename = os.Rename })
	rename = func(from, to string) error {
		if allowed--; allowed < 0 {
			rename = os.Rename
			return errors.New("interrupted")
		}
		return os.Rename(from, to)
	}
}

func fillWith(text string) func(Dir) error {
	return func(dir Dir) error {
		var errs []error
		for _, path := range clusterFiles(dir) {
			errs = append(errs, atomicfile.Write(path, []byte(text)))
		}
		return errors.Join(errs...)
	}
}

func requireCluster(t *testing.T, dir Dir, want string) {
	t.Helper()
	for _, path := range clusterFiles(dir) {
		if got, err := os.ReadFile(path); string(got) != want {
			t.Errorf("%s holds %q, want %q (%v)", path, got, want, err)
		}
	}
}

func TestReplacementStoppedAfterAnyRename(t *testing.T) {
	t.Run("one disk", func(t *testing.T) { checkEveryInterruption(t, false) })
	t.Run("etcd is a link", func(t *testing.T) { checkEveryInterruption(t, true) })
}

func checkEveryInterruption(t *testing.T, linked bool) {
	for allowed, finished := 0, false; !finished; allowed++ {
		dir, disk := Dir(t.TempDir()), ""
		if linked {
			disk = linkEtcd(t, dir)
		}
		lock, err := dir.Lock()
		must(t, err)
		must(t, fillWith("old")(dir))
		interruptAfter(t, allowed)
		_, err = lock.Replace(fillWith("new"))
		finished, rename = err == nil, os.Rename
		_, err = lock.FinishReplacement()
		must(t, err)
		lock.Release()

		displaced, _ := filepath.Glob(dir.join("displaced", "*"))
		if leftovers, _ := filepath.Glob(dir.join(committedName + "*")); len(leftovers) > 0 || len(displaced) != min(allowed, 1) {
			t.Fatalf("after %d renames, there are %v and %v", allowed, leftovers, displaced)
		}
		if target, _ := os.Readlink(dir.Etcd()); target != disk || userfile.MayExist(dir.etcdStaging()) || userfile.MayExist(filepath.Join(dir.Etcd(), "lost+found")) != linked {
			t.Fatalf("after %d renames, etcd leads to %q, has leftovers, or has lost another's files", allowed, target)
		}
		if allowed == 0 {
			requireCluster(t, dir, "old")
			continue
		}
		requireCluster(t, dir, "new")
		requireCluster(t, Dir(displaced[0]), "old")
	}
}

func TestReplacementWaitsForEtcdsDisk(t *testing.T) {
	dir := Dir(t.TempDir())
	disk := linkEtcd(t, dir)
	lock, err := dir.Lock()
	must(t, err)
	defer lock.Release()
	must(t, fillWith("old")(dir))
	withoutDisk := func(want string, try func() (string, error)) {
		t.Helper()
		must(t, os.Rename(disk, disk+".away"))
		if _, err := try(); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%v, want %q", err, want)
		}
		must(t, os.Rename(disk+".away", disk))
		requireCluster(t, dir, "old")
	}
	withoutDisk("which does not exist", func() (string, error) { return lock.Replace(fillWith("new")) })

	interruptAfter(t, 1)
	if _, err := lock.Replace(fillWith("new")); err == nil {
		t.Fatal("the replacement was not interrupted")
	}
	withoutDisk("mount the disk", lock.FinishReplacement)
	displaced, err := lock.FinishReplacement()
	must(t, err)
	requireCluster(t, dir, "new")
	if _, onDisk, _ := strings.Cut(displaced, " and "); !userfile.MayExist(filepath.Join(onDisk, memberName)) {
		t.Errorf("the old data is said to be in %s", displaced)
	}
}

func TestWhichVersionsMayFollow(t *testing.T) {
	for data, want := range map[string]string{
		"v1.37.0": "same", "v1.37.9": "same", "v1.36.12": "upgrade",
		"v1.35.0": "first run a master with Kubernetes v1.36", "v1.38.0": "downgrade", "v2.37.0": "downgrade", "": "not a version",
	} {
		got := "same"
		if upgrade, err := CheckUpgrade(data, "v1.37.2"); err != nil {
			got = err.Error()
		} else if upgrade {
			got = "upgrade"
		}
		if !strings.Contains(got, want) {
			t.Errorf("from %q: %s, want %s", data, got, want)
		}
	}
}
