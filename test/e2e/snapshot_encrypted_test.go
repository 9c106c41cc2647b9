package e2e

import (
	"bytes"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"filippo.io/age"

	"github.com/master/master/internal/storage/datadir"
	"github.com/master/master/internal/storage/snapshot"
	"github.com/master/master/test/harness"
)

// newAgeKey returns a public key, and the file of its private key.
func newAgeKey(t *testing.T, m *harness.Master, name string) (recipient, identityFile string) {
	identity, err := age.GenerateX25519Identity()
	harness.Must(t, err)
	return identity.Recipient().String(), m.Write(name, "# a comment\r\n"+identity.String()+"\r\n")
}

// requireOnlyCiphertext checks each file in a directory, including those still being written.
func requireOnlyCiphertext(t *testing.T, dir string) {
	t.Helper()
	entries, _ := os.ReadDir(dir) // it may not exist yet
	for _, entry := range entries {
		content, _ := os.ReadFile(filepath.Join(dir, entry.Name())) // it may have been pruned
		if len(content) > 0 && !bytes.HasPrefix(content, []byte("age-encryption.org/v1\n")) {
			t.Fatalf("%s in %s is not encrypted", entry.Name(), dir)
		}
	}
}

func TestEncryptedSnapshots(t *testing.T) {
	t.Parallel()
	m := harness.New(t)
	first, firstKey := newAgeKey(t, m, "first.txt")
	second, secondKey := newAgeKey(t, m, "second.txt")
	stranger, strangerKey := newAgeKey(t, m, "stranger.txt")
	private := strings.Fields(textOf(t, firstKey))[3]
	refused := m.Try("config", "validate", "--config", m.Write("bad.yaml", "snapshots:\n  recipients: ["+first+", "+private+"]"))
	if expectExit(t, refused, 2, "bad.yaml:2", "recipient 2 is a private key"); strings.Contains(refused.Stdout+refused.Stderr, private) {
		t.Error("the error quotes the private key")
	}

	store, offsite := m.Path("store"), m.Path("offsite")
	harness.Must(t, os.Mkdir(offsite, 0o700))
	args := []string{"api", "--peer-port", strconv.Itoa(harness.Port(t)), "--config", m.Write("master.yaml", "")}
	m.StartReady(args...)
	createSecret(t, m.Client(), "kept")
	plain := m.Path("plain.tar.gz")
	m.CLI("snapshot", "save", plain)
	expectExit(t, m.Try("snapshot", "save", m.Path("misleading.age")), 2, "would not be encrypted")

	m.Write("master.yaml", fmt.Sprintf("snapshots: {interval: 1s, keep: 2, directory: %q, command: [cp, '{}', %q], recipients: [%s, %s]}", store, offsite, first, second))
	m.CLI("reload")
	var copies []string
	harness.Eventually(t, "four snapshots to be copied", func() error {
		requireOnlyCiphertext(t, store)
		copies, _ = filepath.Glob(filepath.Join(offsite, "*-scheduled-*.tar.gz.age"))
		return harness.Unless(len(copies) >= 4, "there are %v", copies)
	})
	manual := m.Path("manual/cluster")
	for range 2 { // the second replaces the first
		harness.Contains(t, m.CLI("snapshot", "save", manual), "It is encrypted")
	}
	m.CLI("snapshot", "save", "--recipient", stranger, m.Path("manual/other"))
	m.CLI("snapshot", "verify", "--identity", strangerKey, m.Path("manual/other"))
	expectExit(t, m.Try("snapshot", "verify", "--identity", firstKey, m.Path("manual/other")), 1, "not encrypted to that identity")
	m.CLI("snapshot", "save", "--unencrypted", m.Path("asked.tar.gz"))
	m.CLI("snapshot", "verify", m.Path("asked.tar.gz"))
	harness.Eventually(t, "the store to be pruned", func() error {
		taken := snapshotsTaken(t, m, snapshot.Scheduled)
		return harness.Unless(len(taken) == 2 && taken[0].Encrypted && taken[0].KubernetesVersion != "", "it has %+v", taken)
	})
	m.Stop()
	for _, dir := range []string{store, offsite, m.Path("manual")} {
		requireOnlyCiphertext(t, dir)
	}
	if left, _ := filepath.Glob(filepath.Join(m.Dir, "run", ".snapshot*")); len(left) > 0 {
		t.Errorf("copies of the database are left: %v", left)
	}

	before := storageFingerprint(t, m.Dir)
	expectExit(t, m.Try("snapshot", "restore", manual), 1, "is encrypted", "--identity")
	expectExit(t, m.Try("snapshot", "restore", "--identity", strangerKey, manual), 1, "not encrypted to that identity")
	expectExit(t, m.Try("snapshot", "restore", "--identity", m.Write("public.txt", first), manual), 2, "not an age identity")
	whole := textOf(t, manual)
	expectExit(t, m.Try("snapshot", "restore", "--identity", firstKey, m.Write("cut", whole[:len(whole)-1])), 1, "is damaged")
	if !maps.Equal(before, storageFingerprint(t, m.Dir)) {
		t.Error("a refused restore has changed the directory")
	}
	harness.New(t).CLI("snapshot", "restore", "--identity", firstKey, plain)

	// A recovery restores the snapshot that it has just encrypted, with no identity.
	harness.Must(t, datadir.Dir(m.Dir).UpdateMetadata(func(metadata *datadir.Metadata) { metadata.Membership.Clustered = true }))
	m.CLI("member", "recover")
	if taken := snapshotsTaken(t, m, snapshot.BeforeRecover); len(taken) != 1 || !taken[0].Encrypted {
		t.Errorf("the snapshots from before the recovery: %+v", taken)
	}

	other := harness.New(t)
	restore := other.Command("snapshot", "restore", "--identity", "/dev/stdin", copies[0])
	restore.Stdin = strings.NewReader(textOf(t, secondKey))
	expectExit(t, harness.Finish(t, restore), 0)
	other.StartReady("api")
	requireSecret(t, other.Client(), "kept")
}

func TestAnEtcdUnitInheritsTheRecipients(t *testing.T) {
	t.Parallel()
	m := harness.New(t)
	recipient, _ := newAgeKey(t, m, "identity.txt")
	m.StartReady("api", "--peer-port", strconv.Itoa(harness.Port(t)), "--config", m.Write("master.yaml", "snapshots: {recipients: ["+recipient+"]}"))
	m.CLI("split", "etcd", "--output", m.Path("unit"), "--port", strconv.Itoa(harness.Ports(t, 2)), "--status-port", strconv.Itoa(harness.Port(t)))
	harness.Contains(t, textOf(t, m.Path("unit/master.yaml")), recipient)
}
