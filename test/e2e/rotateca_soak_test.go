//go:build soak

package e2e

import (
	"net/http"
	"path/filepath"
	"testing"

	"github.com/master/master/internal/pki"
	"github.com/master/master/test/harness"
)

func TestSoakRotateCAWithKills(t *testing.T) {
	t.Parallel()
	args := []string{"--simulated-nodes", "1"}
	m := harness.Run(t, args...)
	for _, authority := range pki.Authorities {
		old := trustedCAs(t, m, authority)[0]
		for _, step := range []struct {
			verb   string
			phases []pki.Phase
		}{
			// A phase may be too short to be seen.
			{"begin", []pki.Phase{pki.Trusting, pki.Issuing}},
			{"abort", []pki.Phase{pki.Reverting, pki.Aborted}},
			{"begin", []pki.Phase{pki.Issuing}},
			{"finish", []pki.Phase{pki.Finished}},
		} {
			killInPhase(t, m, m, step.verb, authority, step.phases...)
			m.StartReady(args...)
			m.CLI(rotateCA(step.verb, authority)...)
			if step.verb == "abort" {
				requireTrusted(t, m, authority, old)
			}
		}
		if now := trustedCAs(t, m, authority); len(now) != 1 || now[0].Equal(old) {
			t.Errorf("%s still has its old CA", authority)
		}
	}
	requireScheduling(t, m, "rotated")
}

func TestSoakRotateEveryCAOnThreeMasters(t *testing.T) {
	t.Parallel()
	masters := haMasters(t, 3, "--simulated-nodes", "1")
	masters[0].StartReady(masters[0].args...)
	for _, m := range masters[1:] {
		m.join(masters[0])
		m.AwaitReady()
	}
	for i, authority := range pki.Authorities {
		old := trustedCAs(t, masters[0].Master, authority)[0]
		masters[i%3].CLI(rotateCA("begin", authority)...)
		next := trustedCAs(t, masters[0].Master, authority)[0]
		for _, m := range masters {
			requireTrusted(t, m.Master, authority, next, old)
		}
		masters[(i+1)%3].CLI(rotateCA("finish", authority)...)
		for _, m := range masters {
			requireTrusted(t, m.Master, authority, next)
		}
	}
	masters[0].Kill()
	requireScheduling(t, masters[2].Master, "rotated")
}

// The unit of an API server follows by itself, apart from its certificate for etcd.
func TestSoakRotateCAWithAnAPIServerUnit(t *testing.T) {
	t.Parallel()
	m := haMasters(t, 1)[0]
	m.StartReady(m.args...)
	unit := harness.New(t)
	process, dir := m.SplitService("apiserver", unit.SecurePort, false)
	unit.Process, unit.Dir = process, filepath.Join(dir, "data")
	unit.AwaitReady()
	leaked := connectAs(t, unit, m.Kubeconfig("leaked", "system:masters"))
	leaked.require(t, http.StatusOK)
	requireCARefusal(t, unit, rotateCA("begin", pki.ClientCA), "run this on the master")
	m.CLI(rotateCA("begin", pki.ClientCA)...)
	m.CLI(rotateCA("finish", pki.ClientCA)...)
	leaked.require(t, http.StatusUnauthorized)

	harness.Contains(t, m.CLI(rotateCA("begin", pki.EtcdCA)...), "split apiserver again")
	requireCARefusal(t, m.Master, rotateCA("finish", pki.EtcdCA), dir)
	unit.CLI("kubectl", "create", "configmap", "through-the-gateway")
	unit.Terminate()
	m.CLI("retire", dir)
	process, dir = m.SplitService("apiserver", unit.SecurePort, false)
	unit.Process, unit.Dir = process, filepath.Join(dir, "data")
	unit.AwaitReady()
	m.CLI(rotateCA("finish", pki.EtcdCA)...)
	unit.CLI("kubectl", "get", "configmap", "through-the-gateway")
	requireTrusted(t, unit, pki.EtcdCA, trustedCAs(t, m.Master, pki.EtcdCA)[0])
}

// kubeadm has one RSA CA for servers and clients.
func TestSoakRotateCAOfAnAdoptedCluster(t *testing.T) {
	t.Parallel()
	m := harness.New(t)
	h := newKubeadmHost(t, "first", m.SecurePort)
	h.write()
	etcd, api := h.run("etcd", harness.StockEtcd), h.runAPIServer()
	createSecret(t, h.client(), "old")
	api.Kill()
	etcd.Kill()
	m.CLI(h.adoptArgs(m)...)
	m.StartReady("--config", m.Path("master.yaml"))
	shared := trustedCAs(t, m, pki.ClientCA)[0]
	leaked := connectAs(t, m, h.path("super-admin.conf"))
	leaked.require(t, http.StatusOK)

	m.CLI(rotateCA("begin", pki.ClientCA)...)
	harness.Contains(t, m.CLI(rotateCA("finish", pki.ClientCA)...), "rotate-ca begin serving")
	leaked.require(t, http.StatusUnauthorized)
	requireTrusted(t, m, pki.ServingCA, shared)
	m.CLI(rotateCA("begin", pki.ServingCA)...)
	m.CLI(rotateCA("finish", pki.ServingCA)...)
	certificates, err := caStore(m).Certificates()
	harness.Must(t, err)
	for _, cert := range certificates {
		if cert.Parsed.CheckSignatureFrom(shared) == nil {
			t.Errorf("%s is still from kubeadm's CA", cert.File)
		}
	}
	m.CLI("kubectl", "get", "secret", "old")
}

// Both masters are on one host here, so neither waits for the other.
func TestSoakRotateCAOnAnExternalEtcd(t *testing.T) {
	t.Parallel()
	url := "http://" + harness.Loopback(harness.Port(t))
	harness.Run(t, "etcd", "--etcd-arg", "listen-client-urls="+url, "--etcd-arg", "advertise-client-urls="+url)
	first, second := harness.Run(t, "--etcd-servers", url), harness.New(t)
	roots, err := caStore(first).ReadRoots()
	harness.Must(t, err)
	harness.Must(t, caStore(second).WriteRoots(roots))
	second.StartReady("--etcd-servers", url)
	leaked := first.Kubeconfig("leaked", "system:masters")

	first.CLI(rotateCA("begin", pki.ClientCA)...)
	second.CLI(rotateCA("finish", pki.ClientCA)...)
	connectAs(t, second, leaked).require(t, http.StatusUnauthorized)
	first.AwaitLog("phase=Finished")
	connectAs(t, first, leaked).require(t, http.StatusUnauthorized)
	requireTrusted(t, first, pki.ClientCA, trustedCAs(t, second, pki.ClientCA)[0])
}
