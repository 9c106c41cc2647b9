package e2e

import (
	"bufio"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	certificatesv1 "k8s.io/api/certificates/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	certutil "k8s.io/client-go/util/cert"

	"github.com/master/master/internal/pki"
	"github.com/master/master/internal/storage/datadir"
	"github.com/master/master/internal/supervisor"
	"github.com/master/master/test/harness"
)

func caStore(m *harness.Master) pki.Store { return pki.Store(datadir.Dir(m.Dir).PKI()) }

func rotateCA(verb string, authority pki.Authority, flags ...string) []string {
	return append([]string{"certs", "rotate-ca", verb, authority.Name()}, flags...)
}

func trustedCAs(t *testing.T, m *harness.Master, authority pki.Authority) []*x509.Certificate {
	t.Helper()
	certs, err := caStore(m).TrustedCAs(authority)
	harness.Must(t, err)
	return certs
}

func requireTrusted(t *testing.T, m *harness.Master, authority pki.Authority, want ...*x509.Certificate) {
	t.Helper()
	if got := trustedCAs(t, m, authority); !slices.EqualFunc(got, want, (*x509.Certificate).Equal) {
		t.Errorf("%s has %d CAs, the first of them %s; want %d and %s", caStore(m).CACert(authority), len(got), got[0].Subject, len(want), want[0].Subject)
	}
}

// requireCARefusal runs a command that must fail, and name each of the parts.
func requireCARefusal(t *testing.T, m *harness.Master, args []string, parts ...string) {
	t.Helper()
	result := m.Try(args...)
	if result.Code == 0 {
		t.Fatalf("%s was not refused: %+v", args, result)
	}
	harness.Contains(t, result.Stderr, parts...)
}

// openConnection is one TLS connection to an API server, which is never dialled again.
type openConnection struct {
	*tls.Conn
	reader *bufio.Reader
}

func connectAs(t *testing.T, m *harness.Master, kubeconfig string) openConnection {
	t.Helper()
	config, err := rest.TLSConfigFor(harness.Config(t, kubeconfig))
	harness.Must(t, err)
	conn, err := tls.Dial("tcp", harness.Loopback(m.SecurePort), config)
	harness.Must(t, err)
	t.Cleanup(func() { conn.Close() })
	return openConnection{conn, bufio.NewReader(conn)}
}

func (c openConnection) require(t *testing.T, status int) {
	t.Helper()
	fmt.Fprint(c, "GET /api/v1/namespaces/default HTTP/1.1\r\nHost: master\r\n\r\n")
	response, err := http.ReadResponse(c.reader, nil)
	harness.Must(t, err)
	defer response.Body.Close()
	if body, _ := io.ReadAll(response.Body); response.StatusCode != status {
		t.Errorf("want %d, got %d: %s", status, response.StatusCode, body)
	}
}

// requireScheduling shows that the controllers, the scheduler and the simulated nodes all reach the API server.
func requireScheduling(t *testing.T, m *harness.Master, name string) {
	t.Helper()
	m.CLI("kubectl", "create", "deployment", name, "--image", "none")
	harness.AwaitPods(t, m.Client(), name, 1)
}

// requireSignedBy shows which CA the controllers use for a kubelet's client certificate.
func requireSignedBy(t *testing.T, m *harness.Master, ca *x509.Certificate) {
	t.Helper()
	node := harness.Config(t, m.Kubeconfig("system:node:worker", "system:nodes"))
	request, _ := requestNodeCertificate(t, node, certificatesv1.KubeAPIServerClientKubeletSignerName, nil)
	m.CLI("kubectl", "certificate", "approve", request)
	harness.Must(t, pki.Credential{Cert: awaitNodeCertificate(t, m, request)}.Certificate().CheckSignatureFrom(ca))
}

func publishedCAs(t *testing.T, m *harness.Master, namespace, name, key string, want ...*x509.Certificate) {
	t.Helper()
	harness.Eventually(t, name+" to have the current CAs in "+key, func() error {
		stored, err := m.Client().CoreV1().ConfigMaps(namespace).Get(t.Context(), name, metav1.GetOptions{})
		if err != nil {
			return err
		}
		got, _ := certutil.ParseCertsPEM([]byte(stored.Data[key]))
		all := !slices.ContainsFunc(want, func(ca *x509.Certificate) bool { return !slices.ContainsFunc(got, ca.Equal) })
		return harness.Unless(all && len(got) == len(want), "it has %d certificates", len(got))
	})
}

func TestRotateCA(t *testing.T) {
	t.Parallel()
	args := []string{"--simulated-nodes", "1", "--allow-real-nodes"}
	m := harness.Run(t, args...)
	const authentication = "extension-apiserver-authentication"
	before, during := m.Path("before.tar.gz"), m.Path("during.tar.gz")

	t.Run("mistakes", func(t *testing.T) {
		m := m.In(t)
		requireCARefusal(t, m, []string{"certs", "rotate-ca", "begin", "clinet"}, "client")
		requireCARefusal(t, m, rotateCA("finish", pki.ClientCA), "no rotation")
		requireCARefusal(t, m, rotateCA("abort", pki.EtcdCA, "--force"), "no rotation")
		requireCARefusal(t, m, rotateCA("begin", pki.ClientCA, "--cert", caStore(m).CACert(pki.EtcdCA)), "--key")
		requireCARefusal(t, m, rotateCA("begin", pki.ClientCA, "--cert", caStore(m).CACert(pki.EtcdCA), "--key", caStore(m).CAKey(pki.EtcdCA)), "key of its own")
		harness.Contains(t, m.Try("kubeconfig", "root", "--group", "system:masters").Stderr, "RBAC cannot")
		if warning := m.Try("kubeconfig", "ada", "--group", "developers").Stderr; strings.Contains(warning, "RBAC") {
			t.Errorf("an ordinary group gets %q", warning)
		}
		m.Kubeconfig("root", "system:masters")
		m.CLI("snapshot", "save", before)
	})

	t.Run("a leaked certificate", func(t *testing.T) {
		m := m.In(t)
		leaked := m.Kubeconfig("leaked", "system:masters")
		connection := connectAs(t, m, leaked)
		watch, err := kubernetes.NewForConfigOrDie(harness.Config(t, leaked)).CoreV1().Secrets("").Watch(t.Context(), metav1.ListOptions{})
		harness.Must(t, err)
		defer watch.Stop()
		unit, unitDir := m.Split("scheduler")
		unit.Process = harness.LaunchUnit(t, unitDir)
		_, err = m.Client().CoreV1().Nodes().Create(t.Context(), &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "worker"}}, metav1.CreateOptions{})
		harness.Must(t, err)

		unitCA := filepath.Join(unitDir, "client-ca.crt")
		harness.Contains(t, m.CLI(rotateCA("begin", pki.ClientCA)...), unitCA, "renew-kubelet.sh", "leaked")
		both := trustedCAs(t, m, pki.ClientCA)
		m.CLI(rotateCA("begin", pki.ClientCA)...)
		requireTrusted(t, m, pki.ClientCA, both[0], both[1])
		harness.Contains(t, m.CLI("status"), "rotate-ca finish client")
		harness.Contains(t, m.CLI("certs", "list"), "client-ca.old", "rotate-ca finish client")
		publishedCAs(t, m, metav1.NamespaceSystem, authentication, "client-ca-file", both...)
		connection.require(t, http.StatusOK)
		fresh := connectAs(t, m, m.Kubeconfig("fresh", "system:masters"))
		m.CLI("snapshot", "save", during)

		requireCARefusal(t, m, rotateCA("finish", pki.ClientCA), "the kubelet of worker", unitDir, "--force")
		m.CLI("kubectl", "--kubeconfig", m.Kubeconfig("system:node:worker", "system:nodes"), "get", "node", "worker")
		bundle, err := os.ReadFile(caStore(m).CACert(pki.ClientCA))
		harness.Must(t, err)
		harness.WriteFile(t, unitCA, string(bundle))
		unit.Terminate()
		unit.Process = harness.LaunchUnit(t, unitDir)
		unit.AwaitLog("Renewed the unit's certificate")
		m.CLI("kubectl", "--kubeconfig", m.Path("system:node:worker.kubeconfig"), "get", "node", "worker")
		connection.require(t, http.StatusOK)

		harness.Contains(t, m.CLI(rotateCA("finish", pki.ClientCA)...), "only the new CA")
		connection.require(t, http.StatusUnauthorized)
		connectAs(t, m, leaked).require(t, http.StatusUnauthorized)
		fresh.require(t, http.StatusOK)
		harness.Eventually(t, "the leaked certificate's watch to end", func() error {
			select {
			case _, open := <-watch.ResultChan():
				return harness.Unless(!open, "it has an event")
			default:
				return errors.New("it is open")
			}
		})
		publishedCAs(t, m, metav1.NamespaceSystem, authentication, "client-ca-file", both[0])
		m.CLI(rotateCA("finish", pki.ClientCA)...)
		if _, err := m.Client().CoreV1().Secrets(metav1.NamespaceSystem).Get(t.Context(), "master-ca-rotation", metav1.GetOptions{}); !apierrors.IsNotFound(err) {
			t.Errorf("a single master has put its new key in the cluster (%v)", err)
		}

		m.CLI("restart", "scheduler")
		unit.AwaitReady()
		unit.Terminate()
		m.CLI("retire", unitDir)
		m.CLI("kubectl", "delete", "node", "worker")
	})

	t.Run("abort", func(t *testing.T) {
		m := m.In(t)
		own := pki.Store(t.TempDir())
		harness.Must(t, own.CreateAuthority(pki.ClientCA))
		old, earlier := trustedCAs(t, m, pki.ClientCA), connectAs(t, m, m.Kubeconfig("earlier", "system:masters"))
		m.CLI(rotateCA("begin", pki.ClientCA, "--cert", own.CACert(pki.ClientCA), "--key", own.CAKey(pki.ClientCA))...)
		supplied, err := own.TrustedCAs(pki.ClientCA)
		harness.Must(t, err)
		requireTrusted(t, m, pki.ClientCA, supplied[0], old[0])
		requireCARefusal(t, m, rotateCA("begin", pki.ClientCA, "--cert", m.Write("empty", ""), "--key", own.CAKey(pki.ClientCA)), "needs a PEM certificate")
		requireCARefusal(t, m, rotateCA("begin", pki.ClientCA, "--cert", caStore(m).CACert(pki.EtcdCA), "--key", caStore(m).CAKey(pki.EtcdCA)), "another CA is in progress")
		later := m.Kubeconfig("later", "system:masters")
		connectAs(t, m, later).require(t, http.StatusOK)
		requireSignedBy(t, m, supplied[0])
		m.CLI(rotateCA("abort", pki.ClientCA)...)
		requireSignedBy(t, m, old[0])
		requireTrusted(t, m, pki.ClientCA, old...)
		connectAs(t, m, later).require(t, http.StatusUnauthorized)
		earlier.require(t, http.StatusOK)
	})

	t.Run("the other CAs", func(t *testing.T) {
		m := m.In(t)
		knowsOnlyOld := m.Kubeconfig("old", "system:masters")
		for _, authority := range []pki.Authority{pki.ServingCA, pki.KubeletServingCA, pki.FrontProxyCA, pki.EtcdCA} {
			old := trustedCAs(t, m, authority)[0]
			m.CLI(rotateCA("begin", authority)...)
			next := trustedCAs(t, m, authority)[0]
			requireTrusted(t, m, authority, next, old)
			if authority == pki.ServingCA {
				connectAs(t, m, knowsOnlyOld).require(t, http.StatusOK)
				publishedCAs(t, m, metav1.NamespaceDefault, "kube-root-ca.crt", "ca.crt", next, old)
			}
			m.CLI(rotateCA("finish", authority)...)
			requireTrusted(t, m, authority, next)
		}
		harness.Contains(t, m.Try("kubectl", "--kubeconfig", knowsOnlyOld, "get", "nodes").Stderr, "unknown authority")
		publishedCAs(t, m, metav1.NamespaceDefault, "kube-root-ca.crt", "ca.crt", trustedCAs(t, m, pki.ServingCA)...)
		publishedCAs(t, m, metav1.NamespaceSystem, authentication, "requestheader-client-ca-file", trustedCAs(t, m, pki.FrontProxyCA)...)
		// The API server has restarted since the old serving CA was dropped, so every client has dialled anew.
		requireScheduling(t, m, "rotated")
		m.CLI("token", "create", "--print-join-command")
		harness.Eventually(t, "the status to be clean", func() error {
			report, err := m.Report()
			return harness.Unless(err == nil && len(report.Problems) == 0, "%v %v", report.Problems, err)
		})
	})

	t.Run("snapshots, and two CAs in one file", func(t *testing.T) {
		m := m.In(t)
		m.Stop()
		m.CLI("snapshot", "restore", before)
		// This CA's file now holds another CA too, and ahead of its own.
		other := pki.Store(t.TempDir())
		harness.Must(t, other.CreateAuthority(pki.ClientCA))
		outsider, err := other.Issue(pki.Leaf{Authority: pki.ClientCA, User: "outsider", Groups: []string{"system:masters"}})
		harness.Must(t, err)
		clientCA := caStore(m).CACert(pki.ClientCA)
		harness.WriteFile(t, clientCA, textOf(t, other.CACert(pki.ClientCA))+textOf(t, clientCA))
		m.StartReady(args...)
		connectAs(t, m, m.Path("root.kubeconfig")).require(t, http.StatusOK)
		kubeconfig, err := caStore(m).PortableKubeconfig("https://"+harness.Loopback(m.SecurePort), "outsider", outsider)
		harness.Must(t, err)
		connectAs(t, m, harness.WriteFile(t, m.Path("outsider.kubeconfig"), string(kubeconfig))).require(t, http.StatusOK)
		harness.Contains(t, m.CLI("certs", "list"), "client-ca.2")
		requireSignedBy(t, m, trustedCAs(t, m, pki.ClientCA)[0])

		m.Stop()
		m.CLI("snapshot", "restore", during)
		m.StartReady(args...)
		leaked := connectAs(t, m, m.Path("leaked.kubeconfig"))
		leaked.require(t, http.StatusOK)
		result := m.Try(rotateCA("finish", pki.ClientCA, "--force")...)
		harness.Contains(t, result.Stderr, "Warning", "the kubelet of worker")
		leaked.require(t, http.StatusUnauthorized)
	})
}

// killInPhase runs a command, and kills a master as soon as that has recorded a phase.
func killInPhase(t *testing.T, runner, victim *harness.Master, verb string, authority pki.Authority, phases ...pki.Phase) {
	t.Helper()
	command := runner.Command(rotateCA(verb, authority)...)
	harness.Must(t, command.Start())
	harness.Eventually(t, fmt.Sprint(authority, " to reach ", phases), func() error {
		record, err := caStore(victim).Rotation(authority)
		return harness.Unless(slices.Contains(phases, record.Phase), "it is %q (%v)", record.Phase, err)
	})
	victim.Kill()
	_ = command.Process.Kill() // it may have ended
	_ = command.Wait()
}

func TestRotateCAOnThreeMasters(t *testing.T) {
	t.Parallel()
	masters := haMasters(t, 3)
	first, second, third := masters[0], masters[1], masters[2]
	first.StartReady(first.args...)
	second.join(first)
	second.AwaitReady()
	leaked := first.Kubeconfig("leaked", "system:masters")
	requireAgreement := func(authority pki.Authority, count int) {
		t.Helper()
		want := trustedCAs(t, first.Master, authority)
		if len(want) != count {
			t.Errorf("%s has %d CAs", authority, len(want))
		}
		for _, m := range masters {
			requireTrusted(t, m.Master, authority, want...)
		}
	}

	// The third master joins in the middle of a rotation, and the next begins while it is down.
	first.CLI(rotateCA("begin", pki.EtcdCA)...)
	third.join(second)
	third.AwaitReady()
	requireAgreement(pki.EtcdCA, 2)
	third.Kill()
	requireCARefusal(t, second.Master, rotateCA("finish", pki.EtcdCA), "has not taken up the change")
	requireCARefusal(t, first.Master, rotateCA("begin", pki.ClientCA), "has not taken up the change", "the old one still issues")
	third.StartReady(third.args...)
	second.CLI(rotateCA("begin", pki.ClientCA)...)
	requireAgreement(pki.ClientCA, 2)
	third.CLI(rotateCA("finish", pki.ClientCA)...)
	for _, m := range masters {
		connectAs(t, m.Master, leaked).require(t, http.StatusUnauthorized)
	}

	killInPhase(t, first.Master, first.Master, "finish", pki.EtcdCA, pki.Finished)
	first.StartReady(first.args...)
	first.CLI(rotateCA("finish", pki.EtcdCA)...)
	requireAgreement(pki.ClientCA, 1)
	requireAgreement(pki.EtcdCA, 1)
	for _, m := range masters {
		m.AwaitState("etcd", supervisor.Running)
	}
	if voters, reachable := third.members(t).Votes(); voters != 3 || reachable != 3 {
		t.Errorf("the members are %+v", third.members(t))
	}
	harness.Eventually(t, "the sealed keys to leave the cluster", func() error {
		secret, err := second.Client().CoreV1().Secrets(metav1.NamespaceSystem).Get(t.Context(), "master-ca-rotation", metav1.GetOptions{})
		return harness.Unless(err == nil && secret.Data["client-ca"] == nil && secret.Data["etcd-ca"] == nil, "they are there (%v)", err)
	})
}
