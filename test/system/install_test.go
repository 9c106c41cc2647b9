//go:build system

package system

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/master/master/test/harness"
)

// shellIn runs a script that must succeed, with args as $1 and so on.
func shellIn(t *testing.T, dir, script string, args ...string) string {
	t.Helper()
	command := exec.CommandContext(t.Context(), "sh", append([]string{"-ec", script, "sh"}, args...)...)
	command.Dir = dir
	output, err := command.CombinedOutput()
	if err != nil {
		t.Fatalf("%s: %v\n%s", script, err, output)
	}
	return string(output)
}

// checkInstalled runs an installed master, and returns its versions.
func checkInstalled(t *testing.T, m *harness.Master, program string) string {
	m.Program = program
	m.StartReady("--simulated-nodes", "1")
	defer m.Stop()
	harness.Deploy(t, m.Client(), "web", 1)
	harness.Contains(t, m.CLI("kubectl", "version"), "Server Version: "+harness.KubernetesVersion(t))
	return m.CLI("version")
}

var packaging struct {
	sync.Mutex
	done bool
}

// packages returns the folder in which `make package` has written version 1.2.3. It packages
// the ordinary binary, because a static build would compile Kubernetes again.
func packages(t *testing.T) (dist string) {
	dist = filepath.Join(harness.Root(), "bin", "dist")
	packaging.Lock()
	defer packaging.Unlock()
	if !packaging.done {
		shellIn(t, harness.Root(), `rm -rf "$1"; mkdir -p "$1/linux-$2"; cp "$3" "$1/linux-$2/master"; make package DIST="$1" VERSION=1.2.3`,
			dist, runtime.GOARCH, harness.Build(t, harness.MasterProgram))
		packaging.done = true
	}
	return dist
}

func debName(version string) string { return "master_" + version + "_" + runtime.GOARCH + ".deb" }

func TestTarball(t *testing.T) {
	t.Parallel()
	harness.Contains(t, shellIn(t, t.TempDir(), `ln -s "$1"/* .; sha256sum -c SHA256SUMS; tar -xvzf master_1.2.3_*.tar.gz; cmp master/master linux-*/master`, packages(t)),
		".deb: OK", ".tar.gz: OK", "master/master.service", "master/completions/master.zsh", "master/docs/install.md")
}

func TestGoInstall(t *testing.T) {
	t.Parallel()
	const module = "github.com/master/master"
	repository, bin := t.TempDir(), t.TempDir()
	// Each run uses a new version, because the module cache remembers each one.
	version := fmt.Sprintf("v0.0.%d", time.Now().Unix())
	t.Cleanup(func() {
		cache, _ := exec.Command("go", "env", "GOMODCACHE").Output()
		unpacked := filepath.Join(strings.TrimSpace(string(cache)), module+"@"+version)
		downloads, _ := filepath.Glob(filepath.Join(strings.TrimSpace(string(cache)), "cache/download", module, "@v", version+".*"))
		for _, path := range append(downloads, unpacked) {
			harness.Must(t, os.RemoveAll(path))
		}
	})
	shellIn(t, repository, `cp -r "$1/go.mod" "$1/go.sum" "$1/cmd" "$1/pkg" "$1/internal" .
git init -q; git add .; git -c user.name=test -c user.email=test@example.test commit -qm test; git tag "$2"`, harness.Root(), version)
	// The module comes from that repository, and all others from the local cache.
	shellIn(t, bin, `export GIT_CONFIG_COUNT=1 GIT_CONFIG_KEY_0="url.file://$1.insteadOf" GIT_CONFIG_VALUE_0="https://$2" GIT_ALLOW_PROTOCOL=file
GOPRIVATE="$2" GOSUMDB=off GOPROXY="file://$(go env GOMODCACHE)/cache/download" GOBIN="$PWD" go install -modcacherw "$2/cmd/master@$3"`, repository, module, version)
	harness.Contains(t, checkInstalled(t, harness.New(t), filepath.Join(bin, "master")), version)
}
