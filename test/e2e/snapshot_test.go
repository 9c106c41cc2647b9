package e2e

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/resourceversion"
	utilversion "k8s.io/apimachinery/pkg/util/version"

	"github.com/master/master/internal/storage/datadir"
	"github.com/master/master/internal/storage/snapshot"
	"github.com/master/master/test/harness"
)

func snapshotsTaken(t *testing.T, m *harness.Master, reason snapshot.Reason) (entries []snapshot.Entry) {
	harness.Must(t, json.Unmarshal([]byte(m.CLI("snapshot", "list", "-o", "json")), &entries))
	return slices.DeleteFunc(entries, func(entry snapshot.Entry) bool { return entry.Reason != reason })
}

// storageFingerprint is the digest of each file in a data directory but its lock.
func storageFingerprint(t *testing.T, dir string) map[string][sha256.Size]byte {
	digests := map[string][sha256.Size]byte{}
	harness.Must(t, filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.Type().IsRegular() || entry.Name() == "lock" {
			return err
		}
		content, err := os.ReadFile(path)
		digests[path] = sha256.Sum256(content)
		return err
	}))
	return digests
}

func expectExit(t *testing.T, result harness.Result, code int, parts ...string) {
	t.Helper()
	if result.Code != code {
		t.Errorf("exit %d, want %d: %s", result.Code, code, result.Stderr)
	}
	harness.Contains(t, result.Stderr, parts...)
}

func TestSnapshotAndRestore(t *testing.T) {
	t.Parallel()
	m := harness.New(t)
	m.Write("etc/scheduler.yaml", schedulerHeader+"leaderElection: {resourceName: from-the-file}\n")
	m.StartReady("api", "scheduler", "--apiserver-arg", "token-auth-file="+m.Write("etc/tokens.csv", "open-sesame,ali,1\n"),
		"--config", m.Write("etc/master.yaml", "serviceCIDRs: [10.7.0.0/16]\nscheduler: {configFile: scheduler.yaml}\n"+
			"snapshots: {interval: 0}\nleaderElection: {leaderElect: false}\n"))
	m.CLI("kubectl", "create", "secret", "generic", "kept", "--from-literal=word=sesame")
	ada := m.Kubeconfig("ada", "system:masters")
	var saved, later harness.Ledger
	stop := saved.Load(t, m.Client())
	saved.AwaitMore(t)
	stop()

	file := m.Path("backups/it's here.tar.gz")
	stop = later.Load(t, m.Client())
	harness.Contains(t, m.CLI("snapshot", "save", file), "verified")
	later.AwaitMore(t)
	stop()
	if info, err := os.Stat(file); err != nil || info.Mode().Perm() != 0o600 {
		t.Errorf("the snapshot: %v, %v", info, err)
	}
	last, err := m.Client().CoreV1().ConfigMaps("default").Get(t.Context(), later.Names()[len(later.Names())-1], metav1.GetOptions{})
	harness.Must(t, err)
	expectExit(t, m.Try("snapshot", "save", ada), 1, "is not a snapshot")
	expectExit(t, m.Try("snapshot", "restore", file), 1, "is running")
	m.Stop()

	t.Run("over its own directory", func(t *testing.T) { checkRestoreInPlace(t, m.In(t), file) })

	// Another host has only the snapshot file, and takes over the address.
	harness.Must(t, os.RemoveAll(m.Path("etc")))
	harness.Must(t, os.RemoveAll(m.Dir))
	other := harness.New(t)
	other.SecurePort = m.SecurePort
	config := filepath.Join(other.Dir, "restored", "master.yaml")
	harness.Contains(t, other.CLI("snapshot", "restore", file), "--config "+config)
	other.StartReady("--config", config)
	saved.Check(t, other.Client())
	harness.Contains(t, other.CLI("kubectl", "--kubeconfig", ada, "get", "secret", "kept", "-o", "go-template={{.data.word | base64decode}}"), "sesame")
	harness.Contains(t, whoAmI(t, other, "open-sesame"), "ali")
	harness.Contains(t, other.CLI("config", "view", "--config", config), "from-the-file", "10.7.0.0/16", "--leader-elect=false")
	harness.Contains(t, other.CLI("certs", "list"), "ada")
	if text, _ := os.ReadFile(config); !strings.Contains(string(text), "interval: 0s") {
		t.Errorf("a zero setting is lost:\n%s", text)
	}
	checkClientsRelist(t, other, last.Name, last.ResourceVersion)
}

func checkRestoreInPlace(t *testing.T, m *harness.Master, file string) {
	content, err := os.ReadFile(file)
	harness.Must(t, err)
	content[len(content)/2] ^= 1
	before := storageFingerprint(t, m.Dir)
	expectExit(t, m.Try("snapshot", "restore", m.Write("damaged", string(content))), 1, "is damaged")
	if !maps.Equal(before, storageFingerprint(t, m.Dir)) {
		t.Error("a damaged snapshot has changed the directory")
	}
	harness.Contains(t, m.CLI("snapshot", "restore", file), "displaced")
	displaced, _ := filepath.Glob(filepath.Join(m.Dir, "displaced", "*"))
	const database = "etcd/member/snap/db"
	if len(displaced) != 1 || storageFingerprint(t, displaced[0])[filepath.Join(displaced[0], database)] != before[filepath.Join(m.Dir, database)] {
		t.Fatalf("the earlier datastore is not kept in %v", displaced)
	}
	m.CLI("snapshot", "save", "--data-dir", displaced[0], m.Path("displaced.tar.gz"))
}

// checkClientsRelist checks that a client relists if it saw a write that the snapshot lacks.
func checkClientsRelist(t *testing.T, m *harness.Master, lost, seenVersion string) {
	configMaps := m.Client().CoreV1().ConfigMaps("default")
	if _, err := configMaps.Get(t.Context(), lost, metav1.GetOptions{}); !apierrors.IsNotFound(err) {
		t.Errorf("a write from after the snapshot: %v", err)
	}
	list, err := configMaps.List(t.Context(), metav1.ListOptions{})
	harness.Must(t, err)
	if order, err := resourceversion.CompareResourceVersion(list.ResourceVersion, seenVersion); err != nil || order <= 0 {
		t.Errorf("the revision went from %s to %s (%v)", seenVersion, list.ResourceVersion, err)
	}
	patience := int64(harness.Timeout.Seconds())
	watch, err := configMaps.Watch(t.Context(), metav1.ListOptions{ResourceVersion: seenVersion, TimeoutSeconds: &patience})
	if err == nil {
		defer watch.Stop()
		err = apierrors.FromObject((<-watch.ResultChan()).Object)
	}
	if !apierrors.IsResourceExpired(err) {
		t.Errorf("a watch from before the restore: %v", err)
	}
}

// The test edits the data's recorded version, because it has only one binary.
func TestUpgrade(t *testing.T) {
	t.Parallel()
	m := harness.Run(t, "etcd")
	m.Stop()
	dir := datadir.Dir(m.Dir)
	metadata, err := dir.ReadMetadata()
	harness.Must(t, err)
	own := utilversion.MustParseGeneric(metadata.KubernetesVersion)
	lastRun := func(minors int) string {
		version := fmt.Sprintf("v%d.%d.1", own.Major(), int(own.Minor())+minors)
		harness.Must(t, dir.UpdateMetadata(func(metadata *datadir.Metadata) { metadata.KubernetesVersion = version }))
		return version
	}
	for minors, want := range map[int]string{-2: "skip a minor version", 1: "downgrade"} {
		lastRun(minors)
		before := storageFingerprint(t, m.Dir)
		expectExit(t, harness.Finish(t, m.StartCommand("etcd")), 1, want)
		expectExit(t, m.Try("config", "validate"), 2, want)
		if !maps.Equal(before, storageFingerprint(t, m.Dir)) {
			t.Errorf("the refusal of a %s has changed the directory", want)
		}
	}

	old := lastRun(-1)
	blocked := m.Write("blocked.yaml", "snapshots: {directory: blocked.yaml/shelf}")
	expectExit(t, harness.Finish(t, m.StartCommand("etcd", "--config", blocked)), 1, "not upgrading without a snapshot")
	for range 2 {
		m.StartReady("etcd")
		m.Stop()
	}
	taken := snapshotsTaken(t, m, snapshot.BeforeUpgrade)
	if len(taken) != 1 || taken[0].KubernetesVersion != old {
		t.Fatalf("the snapshots from before the upgrade: %+v", taken)
	}

	// A rollback works on a directory that this binary cannot start.
	harness.WriteFile(t, filepath.Join(m.Dir, "master.json"), `{"format": 99}`)
	expectExit(t, harness.Finish(t, m.StartCommand("etcd")), 1, "newer master")
	m.CLI("snapshot", "restore", snapshotsTaken(t, m, snapshot.BeforeUpgrade)[0].File)
	m.StartReady("etcd")
	m.Stop()

	record := filepath.Join(m.Dir, "master.json")
	harness.Must(t, os.Rename(record, m.Path("record")))
	expectExit(t, harness.Finish(t, m.StartCommand("etcd")), 1, "master.json is missing")
	harness.Must(t, os.Rename(m.Path("record"), record))

	for _, lost := range []string{"member/wal", "member/snap", ""} {
		harness.Must(t, os.RemoveAll(filepath.Join(dir.Etcd(), lost)))
		m.Start("etcd")
		m.AwaitLog("which held the cluster's data, is missing")
		m.Stop()
	}
}

func TestARestoredCopyLeavesTheOriginalsSnapshots(t *testing.T) {
	t.Parallel()
	m, drill := harness.New(t), harness.New(t)
	m.StartReady("etcd", "--config", m.Write("master.yaml", "snapshots: {interval: 1s, keep: 1, directory: shelf}"))
	m.AwaitLog("Saved a snapshot")
	m.Stop()
	original := snapshotsTaken(t, m, snapshot.Scheduled)[0].File

	drill.CLI("snapshot", "restore", original)
	drill.StartReady("--config", drill.Dir+"/restored/master.yaml")
	harness.Eventually(t, "the copy to have applied its retention", func() error {
		return harness.Unless(strings.Count(drill.Log(), "Saved a snapshot") > 1, "it has not")
	})
	_, err := os.Stat(original)
	harness.Must(t, err)
}
