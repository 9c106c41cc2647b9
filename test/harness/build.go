// Package harness drives real master processes, and real stock components,
// from tests. Everything that it starts listens on loopback and is stopped when
// the test ends.
package harness

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"sync"
	"testing"
)

// Programs that tests run, as import paths.
const (
	MasterProgram = "github.com/master/master/cmd/master"
	// FaultyProgram is master with components and plugins that fail on request.
	FaultyProgram = "github.com/master/master/test/faulty"

	StockEtcd              = "go.etcd.io/etcd/server/v3"
	StockAPIServer         = "k8s.io/kubernetes/cmd/kube-apiserver"
	StockScheduler         = "k8s.io/kubernetes/cmd/kube-scheduler"
	StockControllerManager = "k8s.io/kubernetes/cmd/kube-controller-manager"

	// TunnelAgent is upstream's Konnectivity agent.
	TunnelAgent = "sigs.k8s.io/apiserver-network-proxy/cmd/agent"
)

var builds sync.Map // import path → func() (string, error)

// Root is the top of the repository.
func Root() string {
	_, file, _, _ := runtime.Caller(0)
	return filepath.Join(filepath.Dir(file), "..", "..")
}

// KubernetesVersion is the one that go.mod names.
func KubernetesVersion(t testing.TB) string {
	goMod, err := os.ReadFile(filepath.Join(Root(), "go.mod"))
	Must(t, err)
	return string(regexp.MustCompile(`k8s.io/kubernetes (v\S+)`).FindSubmatch(goMod)[1])
}

// Build returns the path of a program. It is built once in a test run, into
// bin/, where the go command leaves an up-to-date one alone. If MASTER_TEST_BINARY
// is set, that path stands for master.
func Build(t testing.TB, program string) string {
	t.Helper()
	if filepath.IsAbs(program) {
		return program // it is installed
	}
	if released := os.Getenv("MASTER_TEST_BINARY"); released != "" && program == MasterProgram {
		return released
	}
	Must(t, statSources())
	build, _ := builds.LoadOrStore(program, sync.OnceValues(func() (string, error) {
		path := filepath.Join(Root(), "bin", filepath.Base(program))
		command := exec.Command("go", "build", "-ldflags=-s -w", "-o", path, program)
		command.Dir = Root()
		if output, err := command.CombinedOutput(); err != nil {
			return "", fmt.Errorf("building %s: %w\n%s", program, err, output)
		}
		return path, nil
	}))
	path, err := build.(func() (string, error))()
	Must(t, err)
	return path
}

// statSources makes the programs' sources inputs of the test. The go command
// reuses a passed test's result unless an imported package, or a file that the
// test process looked at, has changed. It cannot see what a subprocess compiles.
var statSources = sync.OnceValue(func() error {
	var errs []error
	for _, source := range []string{"go.mod", "go.sum", "cmd", "examples", "internal", "pkg", "test"} {
		errs = append(errs, filepath.WalkDir(filepath.Join(Root(), source), func(path string, _ fs.DirEntry, err error) error {
			if err == nil {
				_, err = os.Stat(path)
			}
			return err
		}))
	}
	return errors.Join(errs...)
})
