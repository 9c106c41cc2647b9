//go:build system

package system

import (
	"os/exec"
	"testing"
)

// requireProgram returns the path of an outside program, or says how to get it.
func requireProgram(t *testing.T, name string) string {
	t.Helper()
	for _, candidate := range []string{name, "/usr/sbin/" + name} {
		if path, err := exec.LookPath(candidate); err == nil {
			return path
		}
	}
	t.Fatalf("%s is missing; install it, or run .ci/install-programs as root", name)
	return ""
}
