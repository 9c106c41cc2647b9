package cli

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/master/master/internal/files/atomicfile"
	"github.com/master/master/internal/storage/datadir"
)

func TestPackagedPathsAreTheUnits(t *testing.T) {
	unit, err := os.ReadFile("../../deploy/master.service")
	if want := "start --config " + packaged.file + " --data-dir " + string(packaged.dir) + "\n"; !strings.Contains(string(unit), want) {
		t.Errorf("the unit does not say %q (%v)", want, err)
	}
}

func TestFindSource(t *testing.T) {
	for _, c := range []struct {
		name, dir      string
		named, running bool
		lastStart      string
		want           string
	}{
		{name: "the package, never started", dir: "lib", want: "etc/master.yaml"},
		{name: "the package, by name", dir: "lib", named: true, want: "etc/master.yaml"},
		{name: "the package with a drop-in", dir: "lib", lastStart: "start --config other.yaml", want: "other.yaml"},
		{name: "the package after a start by hand", dir: "lib", lastStart: "start", want: "etc/master.yaml"},
		{name: "the package during a start by hand", dir: "lib", lastStart: "start", running: true},
		{name: "a user without a cluster", dir: "home", want: "etc/master.yaml"},
		{name: "a user with a cluster", dir: "home", lastStart: "start -v 2"},
		{name: "another directory", dir: "trial", named: true},
		{name: "a split unit, never started", dir: "unit/data", named: true, want: "unit/master.yaml"},
	} {
		t.Run(c.name, func(t *testing.T) {
			root := t.TempDir()
			must := func(err error) {
				if err != nil {
					t.Fatal(err)
				}
			}
			for _, name := range []string{"etc/master.yaml", "unit/master.yaml", "unit/unit.json"} {
				must(atomicfile.Write(filepath.Join(root, name), []byte("{}")))
			}
			dir := datadir.Dir(filepath.Join(root, c.dir))
			if c.lastStart != "" {
				lock, err := dir.Lock()
				must(err)
				defer lock.Release()
				must(dir.RecordStart(datadir.Start{Args: strings.Fields(c.lastStart), WorkingDir: root}))
				if !c.running {
					lock.Release()
				}
			}
			source, err := findSource(dir, c.named, service{filepath.Join(root, "etc/master.yaml"), datadir.Dir(filepath.Join(root, "lib"))})
			must(err)
			if got := strings.TrimPrefix(source.flags.file, root+"/"); got != c.want {
				t.Errorf("it reads %s; want the file %q", source, c.want)
			}
		})
	}
}

func TestIgnoresKubeconfig(t *testing.T) {
	for _, c := range []struct {
		variable, args string
		want           bool
	}{
		{"/other", "get pods", true},
		{"/own:/other", "config view", true},
		{"/other", "exec pod -- kubectl --kubeconfig x", true},
		{"/other", "get pod help", true},
		{"", "get pods", false},
		{"/own", "get pods", false},
		{"/other", "get pods --kubeconfig=x", false},
		{"/other", "version --client", false},
		{"/other", "completion bash", false},
	} {
		if got := ignoresKubeconfig(c.variable, "/own", strings.Fields(c.args)); got != c.want {
			t.Errorf("KUBECONFIG=%s kubectl %s: got %t", c.variable, c.args, got)
		}
	}
}
