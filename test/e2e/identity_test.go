package e2e

import (
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/master/master/internal/storage/datadir"
	"github.com/master/master/internal/supervisor"
	"github.com/master/master/test/harness"
)

func awaitIdentity(t *testing.T, m *harness.Master, ok func(datadir.Identity) bool) {
	t.Helper()
	harness.Eventually(t, "the cluster's identity to be recorded", func() error {
		metadata, err := datadir.Dir(m.Dir).ReadMetadata()
		return harness.Unless(metadata.Identity != nil && ok(*metadata.Identity), "it is %+v (%v)", metadata.Identity, err)
	})
}

// expectRefusedStart also requires that the refusal changes no file.
func expectRefusedStart(t *testing.T, m *harness.Master, config string, parts ...string) {
	t.Helper()
	before := storageFingerprint(t, m.Dir)
	expectExit(t, harness.Finish(t, m.StartCommand("--config", m.Write("refused.yaml", config))), 2, parts...)
	if !maps.Equal(before, storageFingerprint(t, m.Dir)) {
		t.Errorf("the refusal of %q has changed the directory", config)
	}
}

func TestAStartMustFitTheCluster(t *testing.T) {
	t.Parallel()
	m := harness.New(t)
	start := func(config string) { m.Start("--config", m.Write("master.yaml", config)) }
	nowhere := "etcd: {servers: [http://" + harness.Loopback(harness.Port(t)) + "]}\n"

	// Neither of these first starts works, so neither pins its mistake.
	start(nowhere + "serviceCIDRs: [10.9.0.0/16]")
	m.AwaitState("apiserver", supervisor.Waiting)
	m.Stop()
	start("podCIDRs: [10.50.0.0/16]\ncontrollers: {args: [node-cidr-mask-size=8]}")
	m.AwaitState("controllers", supervisor.Backoff)
	m.Stop()

	start("podCIDRs: [10.40.0.0/16]")
	awaitIdentity(t, m, func(identity datadir.Identity) bool { return slices.Equal(identity.PodCIDRs, []string{"10.40.0.0/16"}) })
	expectExit(t, m.Try("allow-change", "podCIDRs"), 1, "is running")
	m.CLI("snapshot", "save", m.Path("snapshot"))
	m.Stop()
	expectRefusedStart(t, m, nowhere+"podCIDRs: [10.40.0.0/16]", "remove etcd.servers", "master allow-change datastore --data-dir "+m.Dir)
	expectRefusedStart(t, m, "apiserver: {args: [etcd-prefix=/other]}", "etcd-prefix /registry", "allow-change datastore podCIDRs")

	restored := harness.New(t)
	restored.CLI("snapshot", "restore", m.Path("snapshot"))
	expectRefusedStart(t, restored, "serviceCIDRs: [10.9.0.0/16]", "serviceCIDRs to [10.96.0.0/12]", "podCIDRs to [10.40.0.0/16]")

	// The permission is spent by the start that uses it.
	expectExit(t, m.Try("allow-change", "podCIDR"), 2, "podCIDRs")
	m.CLI("allow-change", "podCIDRs")
	start("podCIDRs: [10.60.0.0/16]\nserviceCIDRs: [10.96.0.0/12, 'fd00:43::/112']")
	awaitIdentity(t, m, func(identity datadir.Identity) bool {
		return len(identity.PodCIDRs) == 1 && len(identity.ServiceCIDRs) == 2
	})
	m.Stop()
	expectRefusedStart(t, m, "podCIDRs: [10.40.0.0/16]", "podCIDRs to [10.60.0.0/16]", "fd00:43::/112")
}

func TestReleasedDataIsProtectedFromItsFirstStart(t *testing.T) {
	t.Parallel()
	directory, snapshot := harness.New(t), harness.New(t)
	harness.Must(t, os.Mkdir(directory.Dir, 0o700))
	tar(t, "-xzf", "testdata/format-1/data.tar.gz", "--no-same-owner", "-C", directory.Dir)
	snapshot.CLI("snapshot", "restore", "testdata/format-1/snapshot.tar.gz")
	for _, m := range []*harness.Master{directory, snapshot} {
		expectRefusedStart(t, m, "serviceCIDRs: [10.9.0.0/16]\npodCIDRs: [10.40.0.0/16]\napiserver: {args: [etcd-prefix=/other]}",
			"allow-change datastore serviceCIDRs podCIDRs")
	}
}

func TestAnExternalEtcdMustHoldTheCluster(t *testing.T) {
	t.Parallel()
	newURL := func() string { return "http://" + harness.Loopback(harness.Port(t)) }
	runEtcd := func(urls ...string) {
		harness.Run(t, "etcd", "--etcd-arg", "listen-client-urls="+strings.Join(urls, ","), "--etcd-arg", "advertise-client-urls="+urls[0])
	}
	using := func(url string) string { return "components: [api]\netcd: {servers: [" + url + "]}\n" }
	hasUID := func(identity datadir.Identity) bool { return identity.ClusterUID != "" }
	own, alias, foreign := newURL(), newURL(), newURL()
	runEtcd(own, alias)
	m := harness.New(t)
	m.StartReady("--config", m.Write("master.yaml", using(own)))
	awaitIdentity(t, m, hasUID)
	m.Stop()
	expectRefusedStart(t, m, "", "set etcd.servers again", "allow-change datastore")

	// An etcd that is down at the start is checked once it answers.
	m.Start("--config", m.Write("master.yaml", using(foreign)))
	m.AwaitState("apiserver", supervisor.Waiting)
	runEtcd(foreign)
	m.Await("apiserver", "to refuse the empty etcd", func(status supervisor.Status) bool { return strings.Contains(status.LastError, "it has no cluster") })
	m.Stop()
	expectRefusedStart(t, m, using(foreign), "it has no cluster", "allow-change datastore")

	other := harness.Run(t, "api", "--etcd-servers", foreign)
	harness.Eventually(t, "the other cluster to publish its CA", func() error {
		result := other.Try("kubectl", "get", "configmap", "-n", "kube-system", "extension-apiserver-authentication")
		return harness.Unless(result.Code == 0, "%s", result.Stderr)
	})
	other.Stop()
	expectRefusedStart(t, m, using(foreign), "it has another cluster")

	// This is the directory as an earlier release leaves it.
	harness.Must(t, datadir.Dir(m.Dir).UpdateMetadata(func(metadata *datadir.Metadata) { metadata.Identity = nil }))
	expectRefusedStart(t, m, "", "set etcd.servers again")
	expectRefusedStart(t, m, using(foreign), "it has another cluster")
	m.StartReady("--config", m.Write("master.yaml", using(alias)))
	awaitIdentity(t, m, hasUID)
	if _, err := os.Stat(filepath.Join(m.Dir, "etcd")); err == nil {
		t.Error("a refused start has created a datastore")
	}
}
