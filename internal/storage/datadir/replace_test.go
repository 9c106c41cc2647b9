package datadir

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/master/master/internal/files/atomicfile"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func fillWith(text string) func(Dir) error {
	return func(dir Dir) error {
		var errs []error
		for _, path := range dir.state() {
			errs = append(errs, atomicfile.Write(path, []byte(text)))
		}
		return errors.Join(errs...)
	}
}

func requireCluster(t *testing.T, dir Dir, want string) {
	t.Helper()
	for _, path := range dir.state() {
		if got, err := os.ReadFile(path); string(got) != want {
			t.Errorf("%s holds %q, want %q (%v)", path, got, want, err)
		}
	}
}

func TestReplacementStoppedAfterAnyRename(t *testing.T) {
	t.Cleanup(func() { rename = os.Rename })
	for allowed, finished := 0, false; !finished; allowed++ {
		dir := Dir(t.TempDir())
		lock, err := dir.Lock()
		must(t, err)
		must(t, fillWith("old")(dir))
		left := allowed
		rename = func(from, to string) error {
			if left--; left < 0 {
				return errors.New("interrupted")
			}
			return os.Rename(from, to)
		}
		_, err = lock.Replace(fillWith("new"))
		finished, rename = err == nil, os.Rename
		_, err = lock.FinishReplacement()
		must(t, err)
		lock.Release()

		displaced, _ := filepath.Glob(dir.join("displaced", "*"))
		if leftovers, _ := filepath.Glob(dir.join(committedName + "*")); len(leftovers) > 0 || len(displaced) != min(allowed, 1) {
			t.Fatalf("after %d renames, there are %v and %v", allowed, leftovers, displaced)
		}
		if allowed == 0 {
			requireCluster(t, dir, "old")
			continue
		}
		requireCluster(t, dir, "new")
		requireCluster(t, Dir(displaced[0]), "old")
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
