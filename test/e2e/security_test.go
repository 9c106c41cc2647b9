package e2e

import (
	"bytes"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/json"
	"fmt"
	"io/fs"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	authenticationv1 "k8s.io/api/authentication/v1"
	certificatesv1 "k8s.io/api/certificates/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	certutil "k8s.io/client-go/util/cert"

	"github.com/master/master/test/harness"
)

func whoAmI(t *testing.T, m *harness.Master, token string) string {
	config := rest.AnonymousClientConfig(harness.Config(t, m.AdminKubeconfig()))
	config.BearerToken = token
	review, err := kubernetes.NewForConfigOrDie(config).AuthenticationV1().SelfSubjectReviews().
		Create(t.Context(), &authenticationv1.SelfSubjectReview{}, metav1.CreateOptions{})
	harness.Must(t, err)
	return review.Status.UserInfo.Username
}

func checkLeastPrivilege(t *testing.T, m *harness.Master) {
	for _, c := range []struct{ component, action, want string }{
		{"scheduler", "create pods --subresource=binding", "yes"},
		{"scheduler", "get secrets", "no"},
		{"controllers", "create pods", "no"},
		{"simulated-nodes", "update pods --subresource=status", "yes"},
		{"simulated-nodes", "list secrets", "no"},
		{"simulated-nodes", "update leases/kube-scheduler -n kube-system", "no"},
	} {
		args := []string{"kubectl", "--kubeconfig", filepath.Join(m.Dir, "kubeconfigs", c.component+".kubeconfig"), "auth", "can-i"}
		if got := strings.TrimSpace(m.Try(append(args, strings.Fields(c.action)...)...).Stdout); got != c.want {
			t.Errorf("can %s %s? %q, want %q", c.component, c.action, got, c.want)
		}
	}
	issued := m.Try("kubeconfig", "ada", "--group", "developers")
	harness.Contains(t, issued.Stderr, "this host only")
	harness.Contains(t, m.CLI("kubectl", "--kubeconfig", m.Write("ada", issued.Stdout), "auth", "whoami"), "ada", "developers")
}

func checkNodeRestriction(t *testing.T, m *harness.Master) {
	asNode := m.Kubeconfig("system:node:other", "system:nodes")
	node := m.Write("node.yaml", "apiVersion: v1\nkind: Node\nmetadata: {name: third}\n")
	harness.Contains(t, m.Try("kubectl", "--kubeconfig", asNode, "create", "--validate=false", "-f", node).Stderr, "is not allowed to modify node")
}

func checkServiceAccounts(t *testing.T, m *harness.Master) {
	if !slices.ContainsFunc(m.AuditedWrites(), func(write harness.Write) bool {
		return write.Resource == "pods" && write.Verb == "create" && write.User == "system:serviceaccount:kube-system:replicaset-controller"
	}) {
		t.Error("no pod was created by the ReplicaSet controller's own service account")
	}
	m.CLI("kubectl", "create", "-f", m.Write("token.yaml", `
apiVersion: v1
kind: Secret
type: kubernetes.io/service-account-token
metadata: {name: lasting, annotations: {kubernetes.io/service-account.name: default}}
`))
	var token []byte
	harness.Eventually(t, "the token controller", func() error {
		secret, err := m.Client().CoreV1().Secrets("default").Get(t.Context(), "lasting", metav1.GetOptions{})
		token = secret.Data["token"]
		return harness.Unless(len(token) > 0, "no token yet (%v)", err)
	})
	harness.Contains(t, whoAmI(t, m, string(token)), "system:serviceaccount:default:default")
}

// A kubelet can get a certificate for any name approved; it must not pass for the API server's.
func checkSigning(t *testing.T, m *harness.Master) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	harness.Must(t, err)
	request, err := certutil.MakeCSR(key, &pkix.Name{CommonName: "system:node:a", Organization: []string{"system:nodes"}}, []string{"localhost"}, nil)
	harness.Must(t, err)
	requests := m.Client().CertificatesV1().CertificateSigningRequests()
	_, err = requests.Create(t.Context(), &certificatesv1.CertificateSigningRequest{
		ObjectMeta: metav1.ObjectMeta{Name: "serving"},
		Spec: certificatesv1.CertificateSigningRequestSpec{
			Request: request, SignerName: certificatesv1.KubeletServingSignerName,
			Usages: []certificatesv1.KeyUsage{certificatesv1.UsageDigitalSignature, certificatesv1.UsageServerAuth},
		},
	}, metav1.CreateOptions{})
	harness.Must(t, err)
	m.CLI("kubectl", "certificate", "approve", "serving")
	var issued []*x509.Certificate
	harness.Eventually(t, "the certificate", func() error {
		signed, _ := requests.Get(t.Context(), "serving", metav1.GetOptions{})
		issued, err = certutil.ParseCertsPEM(signed.Status.Certificate)
		return err
	})
	for ca, wantTrusted := range map[string]bool{"kubelet-serving-ca": true, "serving-ca": false} {
		roots, err := certutil.NewPool(filepath.Join(m.Dir, "pki", ca+".crt"))
		harness.Must(t, err)
		if _, err := issued[0].Verify(x509.VerifyOptions{Roots: roots}); (err == nil) != wantTrusted {
			t.Errorf("verified against %s: %v", ca, err)
		}
	}
}

func checkAggregation(t *testing.T, m *harness.Master) {
	frontProxy, err := certutil.NewPool(filepath.Join(m.Dir, "pki", "front-proxy-ca.crt"))
	harness.Must(t, err)
	extension := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		_ = json.NewEncoder(w).Encode(map[string]string{"caller": request.Header.Get("X-Remote-User")})
	}))
	extension.TLS = &tls.Config{ClientAuth: tls.RequireAndVerifyClientCert, ClientCAs: frontProxy}
	extension.StartTLS()
	defer extension.Close()
	manifest := m.Write("extension.yaml", fmt.Sprintf(`
apiVersion: v1
kind: Service
metadata: {name: extension}
spec: {type: ExternalName, externalName: localhost}
---
apiVersion: apiregistration.k8s.io/v1
kind: APIService
metadata: {name: v1.extension.test}
spec:
  {group: extension.test, version: v1, groupPriorityMinimum: 1, versionPriority: 1, insecureSkipTLSVerify: true,
   service: {namespace: default, name: extension, port: %d}}
`, extension.Listener.Addr().(*net.TCPAddr).Port))
	m.CLI("kubectl", "create", "-f", manifest)
	defer m.CLI("kubectl", "delete", "-f", manifest)
	harness.Eventually(t, "the aggregated API to know its caller", func() error {
		body, err := m.Client().RESTClient().Get().AbsPath("/apis/extension.test/v1/things").DoRaw(t.Context())
		return harness.Unless(bytes.Contains(body, []byte(`"caller":"admin"`)), "%s (%v)", body, err)
	})
}

func checkDataAtRest(t *testing.T, m *harness.Master) {
	m.CLI("kubectl", "create", "secret", "generic", "hidden", "--from-literal=word=secret-marker")
	m.CLI("kubectl", "create", "configmap", "plain", "--from-literal=word=plain-marker")
	var sawPlain bool
	harness.Must(t, filepath.WalkDir(m.Dir, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.Type().IsRegular() {
			return err
		}
		info, err := entry.Info()
		if err != nil {
			return err
		}
		if info.Mode().Perm() != 0o600 {
			t.Errorf("%s has mode %v", path, info.Mode())
		}
		content, err := os.ReadFile(path)
		if bytes.Contains(content, []byte("secret-marker")) {
			t.Errorf("%s holds a Secret in plain text", path)
		}
		sawPlain = sawPlain || bytes.Contains(content, []byte("plain-marker"))
		return err
	}))
	if !sawPlain {
		t.Error("the ConfigMap is not on disk either, so this check shows nothing")
	}
}

func checkListeners(t *testing.T, m *harness.Master) {
	descriptors, _ := filepath.Glob(fmt.Sprintf("/proc/%d/fd/*", m.PID()))
	owned := map[string]bool{}
	for _, descriptor := range descriptors {
		target, _ := os.Readlink(descriptor)
		owned[target] = true
	}
	var listening []string
	for _, table := range []string{"/proc/net/tcp", "/proc/net/tcp6"} {
		content, _ := os.ReadFile(table) // a host may have no IPv6
		for line := range strings.Lines(string(content)) {
			const address, state, inode, listen = 1, 3, 9, "0A"
			if fields := strings.Fields(line); fields[state] == listen && owned["socket:["+fields[inode]+"]"] {
				listening = append(listening, fields[address])
			}
		}
	}
	want := []string{fmt.Sprintf("0100007F:%04X", m.SecurePort), fmt.Sprintf("0100007F:%04X", m.StatusPort)}
	if slices.Sort(want); !slices.Equal(slices.Compact(slices.Sorted(slices.Values(listening))), want) {
		t.Errorf("it listens on %v, want %v", listening, want)
	}
}
