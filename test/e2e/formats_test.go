package e2e

import (
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/master/master/internal/storage/datadir"
	"github.com/master/master/internal/storage/snapshot"
	"github.com/master/master/test/harness"
)

var addFormat = flag.Bool("add-format", false, "write the fixtures of the current data format, if it has none")

// TestStoredFormatsOpen starts on what each format's release left on disk. The
// fixtures are never rewritten, and their keys protect nothing.
func TestStoredFormatsOpen(t *testing.T) {
	t.Parallel()
	for format := 1; format <= datadir.Format; format++ {
		fixtures, err := filepath.Abs(fmt.Sprint("testdata/format-", format))
		harness.Must(t, err)
		if _, err := os.Stat(fixtures); err != nil && *addFormat && format == datadir.Format {
			writeFixtures(t, fixtures)
		}
		t.Run(fmt.Sprint("data directory ", format), func(t *testing.T) {
			t.Parallel()
			m := harness.New(t)
			harness.Must(t, os.Mkdir(m.Dir, 0o700))
			tar(t, "-xzf", fixtures+"/data.tar.gz", "--no-same-owner", "-C", m.Dir)
			checkFixture(t, m, fixtures)
		})
		t.Run(fmt.Sprint("snapshot ", format), func(t *testing.T) {
			t.Parallel()
			m := harness.New(t)
			// The command would refuse a snapshot from two minor versions ago.
			lock, err := datadir.Dir(m.Dir).Lock()
			harness.Must(t, err)
			_, err = snapshot.Restore(t.Context(), lock, datadir.Dir(m.Dir), fixtures+"/snapshot.tar.gz", nil)
			lock.Release()
			harness.Must(t, err)
			checkFixture(t, m, fixtures, "--config", m.Dir+"/restored/master.yaml")
		})
	}
}

func checkFixture(t *testing.T, m *harness.Master, fixtures string, args ...string) {
	// Users get here one minor version at a time, which TestUpgrade covers.
	harness.Must(t, datadir.Dir(m.Dir).UpdateMetadata(func(metadata *datadir.Metadata) {
		metadata.KubernetesVersion = harness.KubernetesVersion(t)
	}))
	m.StartReady(append(args, "--simulated-nodes", "1")...)
	harness.Contains(t, m.CLI("kubectl", "--kubeconfig", fixtures+"/ada.kubeconfig", "--server", "https://"+harness.Loopback(m.SecurePort),
		"get", "secret", "kept", "-o", "go-template={{.data.word | base64decode}}"), "sesame")
	harness.Contains(t, m.CLI("certs", "list"), "ada")
	m.CLI("kubectl", "scale", "deployment", "web", "--replicas=2")
	harness.AwaitPods(t, m.Client(), "web", 2)
}

func writeFixtures(t *testing.T, fixtures string) {
	m := harness.Run(t, "--simulated-nodes", "1")
	m.CLI("kubectl", "create", "secret", "generic", "kept", "--from-literal=word=sesame")
	harness.Deploy(t, m.Client(), "web", 1)
	harness.WriteFile(t, fixtures+"/ada.kubeconfig", m.CLI("kubeconfig", "ada", "--group", "system:masters", "--valid-for", "87000h"))
	m.CLI("snapshot", "save", fixtures+"/snapshot.tar.gz")
	m.Stop()
	tar(t, "-czf", fixtures+"/data.tar.gz", "--exclude=./snapshots", "--exclude=./run", "-C", m.Dir, ".")
}

func tar(t *testing.T, args ...string) {
	if result := harness.Finish(t, exec.Command("tar", args...)); result.Code != 0 {
		t.Fatal(result.Stderr)
	}
}
