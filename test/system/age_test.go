//go:build system

package system

import (
	"os/exec"
	"strings"
	"testing"

	"github.com/master/master/test/harness"
)

func TestStockAgeOpensASnapshot(t *testing.T) {
	t.Parallel()
	m := harness.New(t)
	run := func(program string, args ...string) string {
		t.Helper()
		result := harness.Finish(t, exec.Command(requireProgram(t, program), args...))
		if result.Code != 0 {
			t.Fatalf("%s %v: %s", program, args, result.Stderr)
		}
		return strings.TrimSpace(result.Stdout)
	}
	identity := m.Path("identity.txt")
	run("age-keygen", "-o", identity)
	recipient := run("age-keygen", "-y", identity)
	m.StartReady("etcd")
	m.CLI("snapshot", "save", "--recipient", recipient, m.Path("ours.age"))

	run("age", "--decrypt", "--identity", identity, "--output", m.Path("plain.tar.gz"), m.Path("ours.age"))
	harness.Contains(t, run("tar", "-tzf", m.Path("plain.tar.gz")), "etcd.db", "SHA256SUMS")
	m.CLI("snapshot", "verify", m.Path("plain.tar.gz"))

	// master opens what age has encrypted, too.
	run("age", "--recipient", recipient, "--output", m.Path("theirs.age"), m.Path("plain.tar.gz"))
	run("age", "--recipient", recipient, "--armor", "--output", m.Path("armored.age"), m.Path("plain.tar.gz"))
	for _, name := range []string{"theirs.age", "armored.age"} {
		harness.New(t).CLI("snapshot", "restore", "--identity", identity, m.Path(name))
	}
}
