package hosts

import (
	"fmt"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"testing"

	"github.com/master/master/test/harness"
)

// Program is a Go program from another module. It is built with a copy of our
// go.mod, so that the packages it shares with master are not compiled again.
type Program struct {
	// Package is an import path.
	Package string
	// Module is the MODULE@VERSION that has the package, unless go.mod requires that module.
	Module string
	// Drop lists, with spaces between them, our requirements that are too new for the program.
	Drop string
	// Pin keeps our versions of the modules that we require, even if the program asks for newer
	// ones, so that their packages are not compiled again.
	Pin bool
	// Test builds the package's tests, as `go test -c` does.
	Test bool
}

var builds sync.Map // Program → func() (string, error)

// requirement matches a module and its version in a block of go.mod.
var requirement = regexp.MustCompile(`(?m)^\t(\S+) (v\S+)`)

// Kubernetes returns the path of a program, such as the kubelet, of master's Kubernetes version.
func Kubernetes(t testing.TB, name string) string {
	t.Helper()
	return Program{Package: "k8s.io/kubernetes/cmd/" + name}.Build(t)
}

// Build returns the program's path. It is built once in a test run, below bin/,
// where the go command leaves an up-to-date one alone.
func (p Program) Build(t testing.TB) string {
	t.Helper()
	version := harness.KubernetesVersion(t)
	build, _ := builds.LoadOrStore(p, sync.OnceValues(func() (string, error) { return p.build(version) }))
	program, err := build.(func() (string, error))()
	harness.Must(t, err)
	return program
}

func (p Program) build(kubernetesVersion string) (string, error) {
	dir := filepath.Join(harness.Root(), "bin", "outside", strings.ReplaceAll(p.Package, "/", "_"))
	program := filepath.Join(dir, path.Base(p.Package))
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return "", err
	}
	// Each build has its own go.mod, because the go command adds to it.
	scratch, err := os.MkdirTemp("", "modfile")
	if err != nil {
		return "", err
	}
	defer os.RemoveAll(scratch)
	modfile := "-modfile=" + filepath.Join(scratch, "go.mod")

	steps := [][]string{{"cp", "go.mod", "go.sum", scratch}}
	for module := range strings.FieldsSeq(p.Drop) {
		steps = append(steps, []string{"go", "mod", "edit", modfile, "-droprequire=" + module})
	}
	if p.Pin {
		goMod, err := os.ReadFile(filepath.Join(harness.Root(), "go.mod"))
		if err != nil {
			return "", err
		}
		pin := []string{"go", "mod", "edit", modfile}
		for _, required := range requirement.FindAllSubmatch(goMod, -1) {
			pin = append(pin, fmt.Sprintf("-replace=%[1]s=%[1]s@%[2]s", required[1], required[2]))
		}
		steps = append(steps, pin)
	}
	if p.Module != "" {
		steps = append(steps, []string{"go", "get", modfile, p.Module})
	}
	compile := []string{"go", "build"}
	if p.Test {
		compile = []string{"go", "test", "-c", "-vet=off"}
		program += ".test"
	}
	steps = append(steps, append(compile, modfile, "-mod=mod", "-ldflags=-s -w"+versionFlags(kubernetesVersion), "-o", program, p.Package))
	for _, step := range steps {
		if _, err := runInRepository(step...); err != nil {
			return "", err
		}
	}
	return program, nil
}

// versionFlags sets the version that Kubernetes' programs report. Other programs ignore them.
func versionFlags(version string) (flags string) {
	numbers := strings.Split(strings.TrimPrefix(version, "v"), ".")
	for _, pkg := range []string{"k8s.io/component-base/version", "k8s.io/client-go/pkg/version"} {
		flags += fmt.Sprintf(" -X %[1]s.gitVersion=%[2]s -X %[1]s.gitMajor=%[3]s -X %[1]s.gitMinor=%[4]s", pkg, version, numbers[0], numbers[1])
	}
	return flags
}

// KubernetesSource returns the path of a file in Kubernetes' module.
func KubernetesSource(t testing.TB, name string) string {
	t.Helper()
	dir, err := runInRepository("go", "list", "-m", "-f", "{{.Dir}}", "k8s.io/kubernetes")
	harness.Must(t, err)
	return filepath.Join(strings.TrimSpace(dir), name)
}

func runInRepository(words ...string) (string, error) {
	var stderr strings.Builder
	command := exec.Command(words[0], words[1:]...)
	command.Dir, command.Stderr = harness.Root(), &stderr
	output, err := command.Output()
	if err != nil {
		return "", fmt.Errorf("%s: %w\n%s", command, err, &stderr)
	}
	return string(output), nil
}
