package e2e

import (
	"crypto/rand"
	"crypto/rsa"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"k8s.io/client-go/kubernetes"
	certutil "k8s.io/client-go/util/cert"
	"k8s.io/client-go/util/keyutil"

	"github.com/master/master/internal/pki"
	"github.com/master/master/internal/storage/snapshot"
	"github.com/master/master/test/harness"
)

// One master covers both periodic tasks, certificate renewal and scheduled
// snapshots, because each takes time.
func TestMaintenanceWhileRunning(t *testing.T) {
	t.Parallel()
	m := harness.New(t)
	ownCA := certsBringAuthority(t, m)
	m.StartReady("--simulated-nodes", "1", "--config", m.Write("master.yaml", `
certificates: {lifetime: 40s}
readiness: {snapshot: true}
snapshots: {interval: 3s, keep: 2, directory: shelf, command: [cp, "{}", "`+m.Path("far away")+`/"]}
`))
	t.Run("list and rotate", func(t *testing.T) { checkCertsCommands(t, m.In(t), ownCA) })
	before, err := m.Report()
	harness.Must(t, err)
	var expiry time.Time
	for _, c := range certsListed(t, m) {
		if c.Kind == pki.KindManaged && c.NotAfter.After(expiry) {
			expiry = c.NotAfter
		}
	}
	t.Run("scheduled snapshots", func(t *testing.T) { checkScheduledSnapshots(t, m.In(t)) })
	t.Run("renewal", func(t *testing.T) { checkRenewal(t, m.In(t), ownCA, expiry) })
	for _, status := range before.Components {
		if now := m.Status(status.Name); now.Restarts != status.Restarts {
			t.Errorf("%s was restarted: %s", now.Name, now.LastError)
		}
	}
}

// certsBringAuthority puts an RSA CA in place, as Notepad would save it.
func certsBringAuthority(t *testing.T, m *harness.Master) *x509.CertPool {
	key, err := rsa.GenerateKey(rand.Reader, 2048)
	harness.Must(t, err)
	cert, err := certutil.NewSelfSignedCACert(certutil.Config{CommonName: "ours"}, key)
	harness.Must(t, err)
	certPEM, err := certutil.EncodeCertificates(cert)
	harness.Must(t, err)
	keyPEM, err := keyutil.MarshalPrivateKeyToPEM(key)
	harness.Must(t, err)
	for name, content := range map[string][]byte{"serving-ca.crt": certPEM, "serving-ca.key": keyPEM} {
		harness.WriteFile(t, filepath.Join(m.Dir, "pki", name), "\uFEFF"+strings.ReplaceAll(string(content), "\n", "\r\n"))
	}
	pool := x509.NewCertPool()
	pool.AddCert(cert)
	return pool
}

func certsServed(port int, roots *x509.CertPool) (*x509.Certificate, error) {
	connection, err := tls.Dial("tcp", harness.Loopback(port), &tls.Config{RootCAs: roots})
	if err != nil {
		return nil, err
	}
	defer connection.Close()
	return connection.ConnectionState().PeerCertificates[0], nil
}

func certsListed(t *testing.T, m *harness.Master) (listed []pki.Certificate) {
	harness.Must(t, json.Unmarshal([]byte(m.CLI("certs", "list", "-o", "json")), &listed))
	return listed
}

func checkCertsCommands(t *testing.T, m *harness.Master, ownCA *x509.CertPool) {
	m.CLI("kubeconfig", "ada", "--group", "developers", "--valid-for", "48h")
	if !slices.ContainsFunc(certsListed(t, m), func(c pki.Certificate) bool {
		return c.Kind == pki.KindIssued && c.Subject == "ada" && time.Until(c.NotAfter).Round(time.Hour) == 48*time.Hour
	}) {
		t.Errorf("ada's certificate is not listed: %+v", certsListed(t, m))
	}
	harness.Contains(t, m.CLI("certs", "list"), "serving-ca", "ours", "etcd.peer", "developers")

	before, err := certsServed(m.SecurePort, ownCA)
	harness.Must(t, err)
	admin, err := os.ReadFile(m.AdminKubeconfig())
	harness.Must(t, err)
	harness.Contains(t, m.CLI("certs", "rotate"), "apiserver", "master.admin", "scheduler")
	if rotated, _ := os.ReadFile(m.AdminKubeconfig()); string(rotated) == string(admin) {
		t.Error("admin.kubeconfig is as it was")
	}
	harness.Eventually(t, "the new certificate to be served", func() error {
		after, err := certsServed(m.SecurePort, ownCA)
		return harness.Unless(err == nil && !after.Equal(before), "it is not (%v)", err)
	})
}

// checkRenewal waits until every certificate from before expiry is over.
func checkRenewal(t *testing.T, m *harness.Master, ownCA *x509.CertPool, expiry time.Time) {
	store := pki.Store(filepath.Join(m.Dir, "pki"))
	harness.Must(t, os.Remove(store.LeafFile("apiserver.kubelet-client")))
	harness.Must(t, os.Truncate(store.LeafFile("apiserver.front-proxy-client"), 100))
	time.Sleep(time.Until(expiry) + time.Second)

	var renewed []string
	for _, c := range certsListed(t, m) {
		if c.Kind == pki.KindManaged && c.NotAfter.After(expiry) {
			renewed = append(renewed, c.Name)
		}
	}
	harness.Contains(t, strings.Join(renewed, " "), "etcd.peer", "kubelet-client", "front-proxy-client", "master.supervisor")
	for _, port := range []int{m.SecurePort, m.StatusPort} {
		_, err := certsServed(port, ownCA)
		harness.Must(t, err)
	}
	if code, body := m.Get("/metrics", harness.Config(t, m.AdminKubeconfig())); code != http.StatusOK {
		t.Errorf("/metrics: %d %s", code, body)
	}
	m.CLI("kubectl", "create", "deployment", "web", "--image=app", "--replicas=2")
	// A client keeps the embedded certificate that it began with.
	harness.AwaitPods(t, kubernetes.NewForConfigOrDie(harness.Config(t, m.Kubeconfig("watcher", "system:masters"))), "web", 2)
}

func checkScheduledSnapshots(t *testing.T, m *harness.Master) {
	m.AwaitProblem("snapshots.command")
	harness.Contains(t, m.CLI("status"), "far away")
	successful := func(want string) {
		_, metrics := m.Get("/metrics", harness.Config(t, m.AdminKubeconfig()))
		if !strings.Contains(metrics, "\nmaster_snapshot_last_successful "+want+"\n") {
			t.Errorf("master_snapshot_last_successful is not %s", want)
		}
	}
	successful("0")
	m.CLI("snapshot", "save", m.Path("shelf/mine.tar.gz"))
	harness.Must(t, os.Mkdir(m.Path("far away"), 0o700))
	m.AwaitNoProblem("snapshots.command")
	harness.Eventually(t, "retention to have removed a snapshot that was copied", func() error {
		copies, _ := filepath.Glob(m.Path("far away/*-scheduled-*"))
		kept, _ := filepath.Glob(m.Path("shelf/*-scheduled-*"))
		return harness.Unless(len(copies) > 3 && len(kept) == 2, "%d are copied and %d kept", len(copies), len(kept))
	})
	successful("1")
	if len(snapshotsTaken(t, m, snapshot.Manual)) != 1 || len(snapshotsTaken(t, m, snapshot.FirstReady)) != 1 {
		t.Error("retention has removed a snapshot that was not scheduled")
	}
}
