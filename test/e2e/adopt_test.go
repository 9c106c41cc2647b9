package e2e

import (
	"crypto/x509"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	authenticationv1 "k8s.io/api/authentication/v1"
	certificatesv1 "k8s.io/api/certificates/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	utilversion "k8s.io/apimachinery/pkg/util/version"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	certutil "k8s.io/client-go/util/cert"
	kubeadmapi "k8s.io/kubernetes/cmd/kubeadm/app/apis/kubeadm"

	"github.com/master/master/test/harness"
)

const ownEncryption = `apiVersion: apiserver.config.k8s.io/v1
kind: EncryptionConfiguration
resources: [{resources: [secrets], providers: [{aescbc: {keys: [{name: own, secret: dGhpcyBrZXkgcHJvdGVjdHMgbm90aGluZyBhdCBhbGw=}]}}]}]
`

// requireRefusal requires an adoption to fail, and to write nothing.
func requireRefusal(t *testing.T, h *kubeadmHost, args []string, parts ...string) {
	t.Helper()
	m := harness.New(t)
	result := m.Try(h.adoptArgs(m, args...)...)
	if result.Code == 0 || !strings.HasPrefix(result.Stderr, "master: ") {
		t.Errorf("%+v, want a refusal and nothing else", result)
	}
	harness.Contains(t, result.Stderr, parts...)
	requireNothingWritten(t, m)
}

func requireNothingWritten(t *testing.T, m *harness.Master) {
	t.Helper()
	if written, err := os.ReadDir(m.Path("")); err != nil || len(written) > 0 {
		t.Errorf("it wrote %v (%v)", written, err)
	}
}

func textOf(t *testing.T, path string) string {
	t.Helper()
	content, err := os.ReadFile(path)
	harness.Must(t, err)
	return string(content)
}

// One host of the previous minor version, with its own domain, encryption and flags, and no pod range.
func TestAdopt(t *testing.T) {
	t.Parallel()
	m := harness.New(t)
	h := newKubeadmHost(t, "first", m.SecurePort)
	own := utilversion.MustParseGeneric(h.cfg.KubernetesVersion)
	previous := fmt.Sprintf("v1.%d.0", own.Minor()-1)
	h.cfg.KubernetesVersion, h.cfg.Networking.DNSDomain, h.cfg.Networking.ServiceSubnet = previous, "lab.internal", "10.244.0.0/20"
	h.cfg.ControlPlaneEndpoint, h.cfg.APIServer.CertSANs = fmt.Sprint("localhost:", m.SecurePort), []string{"api.example.test"}
	encryption := harness.WriteFile(t, filepath.Join(h.root, "secret/encryption.yaml"), ownEncryption)
	h.cfg.APIServer.ExtraVolumes = []kubeadmapi.HostPathMount{{Name: "own", HostPath: filepath.Dir(encryption), MountPath: "/mounted"}}
	h.cfg.APIServer.ExtraArgs = append(h.cfg.APIServer.ExtraArgs, kubeadmArgs("encryption-provider-config=/mounted/encryption.yaml", "event-ttl=3h")...)
	h.cfg.ControllerManager.ExtraArgs = kubeadmArgs("pod-eviction-timeout=1m", "feature-gates=LongGone=true,StatefulSetAutoDeletePVC=true")
	h.cfg.Scheduler.ExtraArgs = kubeadmArgs("profiling=true")
	h.write()

	// With this interval, the writes after the snapshot are only in the log when etcd is killed.
	etcd := h.run("etcd", harness.StockEtcd, "--backend-batch-interval=1h")
	api := h.runAPIServer()
	client := h.client()
	createSecret(t, client, "old")
	_, err := client.CoreV1().ServiceAccounts("default").Create(t.Context(), &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Name: "app"}}, metav1.CreateOptions{})
	harness.Must(t, err)
	token, err := client.CoreV1().ServiceAccounts("default").CreateToken(t.Context(), "app", &authenticationv1.TokenRequest{}, metav1.CreateOptions{})
	harness.Must(t, err)
	saved := h.saveSnapshot(filepath.Join(t.TempDir(), "snapshot.db"))

	t.Run("while etcd runs", func(t *testing.T) {
		requireRefusal(t, h, nil, "running etcd", "manifests.stopped")
		requireRefusal(t, h, []string{"--etcd-snapshot", saved}, "running etcd")
		plan := m.CLI(h.adoptArgs(m, "--dry-run")...)
		harness.Contains(t, plan, "would be refused", "--pod-eviction-timeout=1m", "--feature-gates=LongGone=true", "--profiling=true", "--initial-cluster=",
			"- event-ttl=3h", "clusterDomain: lab.internal", "endpoint: localhost:", "- api.example.test", "- allocate-node-cidrs=false", "To go back")
		requireNothingWritten(t, m)
	})

	var ledger harness.Ledger
	for range 20 {
		harness.Must(t, ledger.Write(t.Context(), client, 100))
	}
	etcd.Kill()
	api.Kill()
	if strings.Contains(textOf(t, filepath.Join(h.cfg.Etcd.Local.DataDir, "member/snap/db")), ledger.Names()[19]) {
		t.Fatal("the last write is in the database, so this test would not show that the log is applied")
	}
	before := h.digest()

	t.Run("refusals", func(t *testing.T) { checkAdoptRefusals(t, h, previous, saved) })
	harness.Must(t, os.MkdirAll(m.Dir, 0o700))
	disk := t.TempDir()
	harness.Must(t, os.Symlink(disk, filepath.Join(m.Dir, "etcd")))
	t.Run("interrupted and repeated", func(t *testing.T) {
		first := harness.Launch(t, m.Command(h.adoptArgs(m)...))
		first.AwaitLog("[etcd]")
		first.Kill()
		m.CLI(h.adoptArgs(m)...)
		// This is what an interruption leaves after the commit, with the keys not yet in place.
		harness.WriteFile(t, filepath.Join(m.Dir, "replacement/cleared"), "")
		harness.Must(t, os.Rename(filepath.Join(m.Dir, "pki"), filepath.Join(m.Dir, "replacement/pki")))
		harness.Must(t, os.Remove(m.Path("master.yaml")))
		harness.Contains(t, m.CLI(h.adoptArgs(m)...), "move their manifests away", "master start --data-dir")
	})

	m.StartReady("--config", m.Path("master.yaml"))
	if _, err := os.Stat(filepath.Join(disk, "member/snap/db")); err != nil {
		t.Errorf("the data is not on the disk that etcd/ links to: %v", err)
	}
	ledger.Check(t, client)
	requireSecret(t, client, "old")
	account := rest.AnonymousClientConfig(harness.Config(t, h.path("admin.conf")))
	account.BearerToken, account.ServerName = token.Status.Token, "api.example.test"
	_, err = kubernetes.NewForConfigOrDie(account).AuthenticationV1().SelfSubjectReviews().Create(t.Context(), &authenticationv1.SelfSubjectReview{}, metav1.CreateOptions{})
	harness.Must(t, err)
	harness.Contains(t, m.CLI("snapshot", "list"), "before-upgrade", previous)
	harness.Contains(t, m.CLI("certs", "list"), "kubernetes", "front-proxy-ca", "master-kubelet-serving-ca")
	m.CLI("certs", "rotate")
	m.CLI("snapshot", "save", m.Path("adopted.tar.gz"))
	expectExit(t, m.Try(h.adoptArgs(m)...), 1, "is in use", "--data-dir")
	m.Stop()
	expectExit(t, m.Try(h.adoptArgs(m)...), 1, "is in use")
	if h.digest() != before {
		t.Error("kubeadm's files have changed")
	}

	t.Run("from etcd's snapshot", func(t *testing.T) {
		other := harness.New(t)
		other.SecurePort = m.SecurePort
		other.CLI(h.adoptArgs(other, "--etcd-snapshot", saved)...)
		other.StartReady("--config", other.Path("master.yaml"), "api")
		requireSecret(t, client, "old")
		// kubeadm's keys are master's to rotate now, and keep their algorithms.
		other.CLI("keys", "rotate", "encryption")
		other.CLI("keys", "rotate", "service-account")
		requireSecret(t, client, "old")
		requireStoredWith(t, other, "secrets", "aescbc:v1:key-")
		if before, after := headerOf(t, token.Status.Token), headerOf(t, newToken(t, client)); after.Algorithm != "RS256" || after.KeyID == before.KeyID {
			t.Errorf("a token had %+v, and now has %+v", before, after)
		}
		requireToken(t, client, token.Status.Token, true)
		other.Stop()
	})
	t.Run("master's snapshot needs nothing of kubeadm's", func(t *testing.T) {
		other := harness.New(t)
		other.SecurePort = m.SecurePort
		other.CLI("snapshot", "restore", m.Path("adopted.tar.gz"))
		if text := textOf(t, filepath.Join(other.Dir, "restored/master.yaml")); strings.Contains(text, h.root) {
			t.Errorf("the configuration is\n%s", text)
		}
		other.StartReady("--config", filepath.Join(other.Dir, "restored/master.yaml"), "api")
		requireSecret(t, client, "old")
		other.Stop()
	})
}

func checkAdoptRefusals(t *testing.T, h *kubeadmHost, version, snapshot string) {
	const apiserver = "manifests/kube-apiserver.yaml"
	replace := func(old, next string) func(string) string {
		return func(text string) string { return strings.Replace(text, old, next, 1) }
	}
	copyOf := func(name string) func(string) string { return func(string) string { return textOf(t, h.path(name)) } }
	for _, refusal := range []struct {
		file string
		// edit is nil to remove the file.
		edit func(string) string
		want string
	}{
		{"pki/ca.key", nil, "ca.key is missing"},
		{"pki/front-proxy-ca.key", nil, "front-proxy-ca.key is missing"},
		{"pki/ca.key", copyOf("pki/sa.key"), "is not the key of a CA"},
		{"pki/sa.key", nil, "service-account tokens"},
		{"pki/apiserver.crt", copyOf("pki/front-proxy-client.crt"), "--tls-sni-cert-key"},
		{"../../secret/encryption.yaml", nil, "Secrets cannot be decrypted"},
		{"../../secret/encryption.yaml", replace("aescbc", "rot13"), "--encryption-provider-config"},
		{"../../var/lib/etcd/member/snap/db", nil, "--etcd-snapshot"},
		{"manifests/etcd.yaml", nil, "etcd.yaml is not among the manifests"},
		{apiserver, nil, "usually /etc/kubernetes"},
		{apiserver, replace(version, "v1.20.0"), "kubeadm upgrade"},
		{apiserver, replace(version, "v1.99.0"), "use a newer master"},
		{apiserver, replace(version, "latest"), "has no version"},
		{apiserver, replace("--event-ttl=3h", "--audit-policy-file=/mounted/absent"), "secret/absent"},
		{apiserver, replace("--event-ttl=3h", "--etcd-prefix=/elsewhere"), "holds nothing under /elsewhere"},
	} {
		path := h.path(refusal.file)
		harness.Must(t, os.Rename(path, path+".kept"))
		if refusal.edit != nil {
			harness.WriteFile(t, path, refusal.edit(textOf(t, path+".kept")))
		}
		requireRefusal(t, h, nil, refusal.want)
		harness.Must(t, os.Rename(path+".kept", path))
	}

	whole := textOf(t, snapshot)
	for content, want := range map[string]string{
		"":                                 "it is empty",
		whole[:len(whole)/8192*4096]:       "not a sound etcd database",
		whole[:len(whole)-4] + "flip":      "checksum",
		strings.Repeat("not etcd", 10_000): "not a sound etcd database",
	} {
		requireRefusal(t, h, []string{"--etcd-snapshot", harness.WriteFile(t, filepath.Join(t.TempDir(), "bad.db"), content)}, want)
	}
	stranger := newKubeadmHost(t, "stranger", harness.Port(t))
	stranger.write()
	requireRefusal(t, stranger, []string{"--etcd-snapshot", snapshot}, "another CA")

	requireRefusal(t, h, []string{"--output", h.path("admin.conf")}, "would be overwritten")
	requireRefusal(t, h, []string{"--output", h.path("admin.conf/master.yaml")}, "--output")
	requireRefusal(t, h, []string{"--output", h.path("manifests/master.yaml")}, "for a pod")
}

func TestAdoptKeepsAnExternalEtcd(t *testing.T) {
	t.Parallel()
	m := harness.New(t)
	h := newKubeadmHost(t, "first", m.SecurePort)
	h.write()
	h.run("etcd", harness.StockEtcd)
	harness.Must(t, os.Remove(h.path("manifests/etcd.yaml")))
	api, client := h.runAPIServer(), h.client()
	createSecret(t, client, "old")
	api.Kill()

	requireRefusal(t, h, []string{"--etcd-snapshot", h.saveSnapshot(filepath.Join(t.TempDir(), "snapshot.db"))}, "etcd is still running at "+h.etcdURL)
	harness.Contains(t, m.CLI(h.adoptArgs(m)...), "keeps its external etcd", "apiserver-etcd-client.key", "Nothing is lost")
	m.StartReady("--config", m.Path("master.yaml"))
	requireSecret(t, client, "old")
	createSecret(t, client, "new")
	checkManualApproval(t, m, h)
	m.Stop()

	h.runAPIServer()
	requireSecret(t, client, "new")
}

// checkManualApproval is for a cluster whose one CA also signs for kubelets. There, a node
// must not get a certificate for the API server's name by claiming that name.
func checkManualApproval(t *testing.T, m *harness.Master, h *kubeadmHost) {
	const claimed = "kubernetes.default"
	m.CLI("token", "create")
	node := harness.Config(t, m.Kubeconfig("system:node:worker", "system:nodes"))
	_, err := kubernetes.NewForConfigOrDie(node).CoreV1().Nodes().Create(t.Context(), &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: "worker"},
		Status:     corev1.NodeStatus{Addresses: []corev1.NodeAddress{{Type: corev1.NodeInternalDNS, Address: claimed}}},
	}, metav1.CreateOptions{})
	harness.Must(t, err)
	serving, _ := requestNodeCertificate(t, node, certificatesv1.KubeletServingSignerName, []string{claimed})
	// A later request has been approved and signed, so the first has had its time.
	renewal, _ := requestNodeCertificate(t, node, certificatesv1.KubeAPIServerClientKubeletSignerName, nil)
	awaitNodeCertificate(t, m, renewal)
	harness.Contains(t, m.CLI("kubectl", "get", "csr", serving), "Pending")

	m.CLI("kubectl", "certificate", "approve", serving)
	issued, err := certutil.ParseCertsPEM(awaitNodeCertificate(t, m, serving))
	harness.Must(t, err)
	roots, err := certutil.NewPool(h.path("pki/ca.crt"))
	harness.Must(t, err)
	_, err = issued[0].Verify(x509.VerifyOptions{Roots: roots})
	harness.Must(t, err)
}

func TestAdoptTheFirstOfSeveral(t *testing.T) {
	t.Parallel()
	first, second := harness.New(t), harness.New(t)
	var hosts []*kubeadmHost
	var initial []string
	for _, name := range []string{"a", "b", "c"} {
		h := newKubeadmHost(t, name, first.SecurePort)
		if len(hosts) > 0 {
			// `kubeadm join` gives a host the first one's CAs, and makes the rest.
			for _, shared := range []string{"ca.crt", "ca.key", "front-proxy-ca.crt", "front-proxy-ca.key", "etcd/ca.crt", "etcd/ca.key", "sa.key", "sa.pub"} {
				harness.WriteFile(t, h.path("pki/"+shared), textOf(t, hosts[0].path("pki/"+shared)))
			}
		}
		h.write()
		hosts, initial = append(hosts, h), append(initial, name+"="+h.etcdPeers)
	}
	var members []*harness.Process
	for _, h := range hosts {
		members = append(members, h.run("etcd", harness.StockEtcd, "--initial-cluster="+strings.Join(initial, ",")))
	}
	api, client := hosts[0].runAPIServer(), hosts[0].client()
	createSecret(t, client, "old")
	api.Kill()

	members[0].Kill()
	requireRefusal(t, hosts[0], nil, "etcd is still running at https://", "every host")
	members[1].Kill()
	members[2].Kill()
	harness.Contains(t, first.CLI(hosts[0].adoptArgs(first)...), "members a, b, c", "master member invite")
	first.StartReady("--config", first.Path("master.yaml"), "api")
	requireRefusal(t, hosts[1], nil, "do not adopt this host too")

	// The hosts share one address here, so the second needs ports of its own.
	first.CLI("member", "invite", "--output", second.Path("join.yaml"))
	second.StartReady("--config", first.Path("master.yaml"), "--join", second.Path("join.yaml"), "api",
		"--peer-port", strconv.Itoa(harness.Port(t)), "--etcd-arg", "listen-metrics-urls=http://"+harness.Loopback(harness.Port(t)))
	viaSecond := harness.Config(t, hosts[1].path("super-admin.conf"))
	viaSecond.Host = "https://" + harness.Loopback(second.SecurePort)
	requireSecret(t, kubernetes.NewForConfigOrDie(viaSecond), "old")
	if list := first.CLI("member", "list"); strings.Count(list, "https://") != 2 {
		t.Errorf("the members are\n%s", list)
	}
}
