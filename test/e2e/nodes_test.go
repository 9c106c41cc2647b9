package e2e

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/json"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"testing"

	certificatesv1 "k8s.io/api/certificates/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	certutil "k8s.io/client-go/util/cert"
	"k8s.io/client-go/util/keyutil"

	"github.com/master/master/internal/supervisor"
	"github.com/master/master/test/harness"
)

const dualStackConfig = `
serviceCIDRs: [10.43.0.0/16, "fd00:43::/112"]
podCIDRs: [10.42.0.0/16, "fd00:42::/56"]
addons: {manifests: manifests, builtin: [coredns, kube-proxy, flannel]}
`

// test/system has a real kubelet. This test makes the kubelet's requests itself.
func TestNodesJoinADualStackCluster(t *testing.T) {
	t.Parallel()
	m := harness.New(t)
	m.Write("manifests/dns.yaml", "apiVersion: v1\nkind: ConfigMap\nmetadata: {namespace: kube-system, name: coredns}\ndata: {Corefile: mine}\n")
	m.StartReady("--simulated-nodes", "1", "--allow-real-nodes", "--config", m.Write("master.yaml", dualStackConfig))
	t.Run("built-in add-ons", func(t *testing.T) { checkBuiltinAddons(t, m.In(t)) })
	t.Run("split add-ons", func(t *testing.T) { checkSplitAddons(t, m.In(t)) })
	t.Run("joining", func(t *testing.T) { checkNodeJoins(t, m.In(t)) })
	t.Run("tokens", func(t *testing.T) { checkJoinTokens(t, m.In(t)) })
}

func checkBuiltinAddons(t *testing.T, m *harness.Master) {
	m.CLI("wait")
	harness.Contains(t, m.CLI("kubectl", "-n", "kube-system", "get", "pods,services"), "pod/coredns-", "pod/kube-proxy-", "pod/flannel-", "10.43.0.10")
	settings := func(name, key string) string {
		found, err := m.Client().CoreV1().ConfigMaps("kube-system").Get(t.Context(), name, metav1.GetOptions{})
		harness.Must(t, err)
		return found.Data[key]
	}
	harness.Contains(t, settings("kube-proxy", "config.yaml"), "10.42.0.0/16,fd00:42::/56")
	harness.Contains(t, settings("kube-proxy", "kubeconfig"), "https://"+harness.Loopback(m.SecurePort))
	harness.Contains(t, settings("flannel", "net-conf.json"), `"Network": "10.42.0.0/16"`, `"IPv6Network": "fd00:42::/56"`)
	if corefile := settings("coredns", "Corefile"); corefile != "mine" {
		t.Errorf("the folder's ConfigMap did not replace the built-in one: %s", corefile)
	}
}

// The unit must fill in the same values, and be allowed to apply them.
func checkSplitAddons(t *testing.T, m *harness.Master) {
	generations := func() string {
		return m.CLI("kubectl", "-n", "kube-system", "get", "daemonsets,deployments", "-o", "jsonpath={.items[*].metadata.generation}")
	}
	before := generations()
	unit, dir := m.Split("addons")
	unit.StartReady("--config", filepath.Join(dir, "master.yaml"))
	m.Write("master.yaml", dualStackConfig+"without: [addons]")
	reload(t, m, "Reloaded")
	unit.AwaitState("addons", supervisor.Running)
	unit.CLI("wait")
	if after := generations(); after != before {
		t.Errorf("the move changed the workloads' generations from %s to %s", before, after)
	}
}

// requestNodeCertificate asks for a certificate of the node "worker", and returns the request's name and the key.
func requestNodeCertificate(t *testing.T, as *rest.Config, signer string, names []string, ips ...net.IP) (name string, keyPEM []byte) {
	t.Helper()
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	harness.Must(t, err)
	encoded, err := certutil.MakeCSR(key, &pkix.Name{CommonName: "system:node:worker", Organization: []string{"system:nodes"}}, names, ips)
	harness.Must(t, err)
	usage := certificatesv1.UsageClientAuth
	if signer == certificatesv1.KubeletServingSignerName {
		usage = certificatesv1.UsageServerAuth
	}
	harness.Eventually(t, "the request to be accepted", func() error {
		created, err := kubernetes.NewForConfigOrDie(as).CertificatesV1().CertificateSigningRequests().Create(t.Context(), &certificatesv1.CertificateSigningRequest{
			ObjectMeta: metav1.ObjectMeta{GenerateName: "worker-"},
			Spec: certificatesv1.CertificateSigningRequestSpec{
				Request: encoded, SignerName: signer, Usages: []certificatesv1.KeyUsage{certificatesv1.UsageDigitalSignature, usage},
			},
		}, metav1.CreateOptions{})
		name = created.Name
		return err
	})
	keyPEM, err = keyutil.MarshalPrivateKeyToPEM(key)
	harness.Must(t, err)
	return name, keyPEM
}

func awaitNodeCertificate(t *testing.T, m *harness.Master, name string) (certPEM []byte) {
	t.Helper()
	harness.Eventually(t, "the certificate of "+name, func() error {
		request, err := m.Client().CertificatesV1().CertificateSigningRequests().Get(t.Context(), name, metav1.GetOptions{})
		certPEM = request.Status.Certificate
		return harness.Unless(len(certPEM) > 0, "%+v %v", request.Status, err)
	})
	return certPEM
}

func checkNodeJoins(t *testing.T, m *harness.Master) {
	dir := m.Path("a worker")
	result := m.Try("token", "create", "--output", dir, "--taint", "dedicated=gpu:NoSchedule")
	harness.Contains(t, result.Stdout, "scp '"+dir+"'/* ", "systemctl enable --now /etc/kubelet/kubelet.service")
	harness.Contains(t, result.Stderr, "this host only")
	kubeletConfig, err := os.ReadFile(filepath.Join(dir, "kubelet.yaml"))
	harness.Must(t, err)
	harness.Contains(t, string(kubeletConfig), "- 10.43.0.10", "key: dedicated", "serverTLSBootstrap: true")
	if again := m.Try("token", "create", "--output", dir); again.Code == 0 || strings.Count(m.CLI("token", "list"), "\n") != 2 {
		t.Errorf("a second set of files in one directory: %+v", again)
	}

	// The first certificate is asked for with the token, and the second with the first.
	as := harness.Config(t, filepath.Join(dir, "bootstrap.kubeconfig"))
	if _, err := kubernetes.NewForConfigOrDie(as).CoreV1().Secrets("kube-system").List(t.Context(), metav1.ListOptions{}); err == nil {
		t.Error("a token can read Secrets")
	}
	for range 2 {
		name, key := requestNodeCertificate(t, as, certificatesv1.KubeAPIServerClientKubeletSignerName, nil)
		as = rest.AnonymousClientConfig(as)
		as.CertData, as.KeyData = awaitNodeCertificate(t, m, name), key
	}

	// A kubelet may ask before its Node shows the address.
	serving := certificatesv1.KubeletServingSignerName
	own, _ := requestNodeCertificate(t, as, serving, []string{"worker"}, net.IPv4(127, 0, 0, 2))
	foreign, _ := requestNodeCertificate(t, as, serving, []string{"worker", "kubernetes.default"})
	_, err = kubernetes.NewForConfigOrDie(as).CoreV1().Nodes().Create(t.Context(), &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: "worker"},
		Status:     corev1.NodeStatus{Addresses: []corev1.NodeAddress{{Type: corev1.NodeInternalIP, Address: "127.0.0.2"}}},
	}, metav1.CreateOptions{})
	harness.Must(t, err)
	issued, err := certutil.ParseCertsPEM(awaitNodeCertificate(t, m, own))
	harness.Must(t, err)
	roots, err := certutil.NewPool(filepath.Join(m.Dir, "pki", "kubelet-serving-ca.crt"))
	harness.Must(t, err)
	_, err = issued[0].Verify(x509.VerifyOptions{Roots: roots, DNSName: "127.0.0.2"})
	harness.Must(t, err)
	m.AwaitLog("kubernetes.default is neither the name nor an address of the node worker")
	harness.Contains(t, m.CLI("kubectl", "get", "csr", foreign), "Pending")

	harness.Eventually(t, "a pod range of each family", func() error {
		node, err := m.Client().CoreV1().Nodes().Get(t.Context(), "worker", metav1.GetOptions{})
		ranges := node.Spec.PodCIDRs
		return harness.Unless(len(ranges) == 2 &&
			netip.MustParsePrefix("10.42.0.0/16").Overlaps(netip.MustParsePrefix(ranges[0])) &&
			netip.MustParsePrefix("fd00:42::/56").Overlaps(netip.MustParsePrefix(ranges[1])), "%v %v", ranges, err)
	})
	harness.Contains(t, m.CLI("kubectl", "create", "-o", "jsonpath={.spec.clusterIPs}", "-f", m.Write("both.yaml",
		"{apiVersion: v1, kind: Service, metadata: {name: both}, spec: {ipFamilyPolicy: RequireDualStack, ports: [{port: 80}]}}")), "10.43.", "fd00:43::")
}

func checkJoinTokens(t *testing.T, m *harness.Master) {
	try := func(token string) error {
		config := rest.AnonymousClientConfig(harness.Config(t, m.AdminKubeconfig()))
		config.BearerToken = token
		_, err := kubernetes.NewForConfigOrDie(config).CertificatesV1().CertificateSigningRequests().List(t.Context(), metav1.ListOptions{})
		return err
	}
	expired := strings.TrimSpace(m.CLI("token", "create", "--valid-for", "1s"))
	deleted := strings.TrimSpace(m.CLI("token", "create", "--description", "rack\t7"))
	harness.Eventually(t, "the token to be accepted", func() error { return try(deleted) })

	id, secret, _ := strings.Cut(deleted, ".")
	listed := m.CLI("token", "list", "-o", "json")
	harness.Contains(t, m.CLI("token", "list"), id, `"rack\t7"`)
	if !json.Valid([]byte(listed)) || !strings.Contains(listed, id) || strings.Contains(listed+m.Log(), secret) {
		t.Errorf("the list lacks the ID, or it or the log has the secret: %s", listed)
	}
	m.CLI("token", "delete", deleted)
	for _, token := range []string{deleted, expired} {
		harness.Eventually(t, "the token to be refused", func() error {
			err := try(token)
			return harness.Unless(apierrors.IsUnauthorized(err), "got %v", err)
		})
	}
	for _, c := range []struct {
		args string
		code int
		want string
	}{
		{"delete " + id, 1, "there is no token " + id},
		{"delete a.b", 2, "six characters"},
		{"create --valid-for 0", 2, "every token expires"},
		{"create --taint a:NoSchedule", 2, "add --output"},
		{"create --taint a=b", 2, "KEY[=VALUE]:EFFECT"},
	} {
		if result := m.Try(strings.Fields("token " + c.args)...); result.Code != c.code || !strings.Contains(result.Stderr, c.want) {
			t.Errorf("token %s: %+v, want exit %d and %q", c.args, result, c.code, c.want)
		}
	}
}
