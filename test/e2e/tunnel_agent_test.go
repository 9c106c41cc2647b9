package e2e

import (
	"crypto/tls"
	"encoding/json"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	admissionv1 "k8s.io/api/admission/v1"
	appsv1 "k8s.io/api/apps/v1"
	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	certutil "k8s.io/client-go/util/cert"

	"github.com/master/master/test/harness"
)

const (
	agentName     = "konnectivity-agent"
	agentAudience = "system:konnectivity-server"
	noAgent       = "tunnel: no agent is connected, so the API server dials nodes, pods and Services directly"
)

func agentDaemonSet(t *testing.T, m *harness.Master) (set *appsv1.DaemonSet) {
	t.Helper()
	harness.Eventually(t, "the agent's DaemonSet", func() (err error) {
		set, err = m.Client().AppsV1().DaemonSets(metav1.NamespaceSystem).Get(t.Context(), agentName, metav1.GetOptions{})
		return err
	})
	return set
}

// accountToken returns a token of a service account, for the API server unless audiences are given.
func accountToken(t *testing.T, m *harness.Master, namespace, account string, audiences ...string) (token string) {
	t.Helper()
	harness.Eventually(t, "a token of "+account, func() error {
		issued, err := m.Client().CoreV1().ServiceAccounts(namespace).CreateToken(t.Context(), account,
			&authenticationv1.TokenRequest{Spec: authenticationv1.TokenRequestSpec{Audiences: audiences}}, metav1.CreateOptions{})
		token = issued.Status.Token
		return err
	})
	return token
}

// startAgent runs upstream's agent with the arguments of the built-in manifest.
func startAgent(t *testing.T, m *harness.Master, id, token string, more ...string) *harness.Process {
	t.Helper()
	volume := t.TempDir()
	harness.WriteFile(t, filepath.Join(volume, "token"), token)
	harness.Must(t, os.Symlink(filepath.Join(m.Dir, "pki", "serving-ca.crt"), filepath.Join(volume, "ca.crt")))
	container := agentDaemonSet(t, m).Spec.Template.Spec.Containers[0]
	expand := strings.NewReplacer(container.VolumeMounts[0].MountPath, volume, "$(POD)", id, "$(NODE_IP)", "127.0.0.1")
	var args []string
	for _, arg := range container.Args {
		args = append(args, expand.Replace(arg))
	}
	args = append(args, fmt.Sprint("--health-server-port=", harness.Port(t)), fmt.Sprint("--admin-server-port=", harness.Port(t)))
	return harness.Launch(t, exec.Command(harness.Build(t, harness.TunnelAgent), append(args, more...)...))
}

// farEnd stands for a webhook, an aggregated API and a kubelet. Each answers with the name
// of the process that holds the other end of its connection.
type farEnd struct {
	port int
	ca   []byte
	// callers maps process IDs to names.
	callers sync.Map
}

func startFarEnd(t *testing.T) *farEnd {
	cert, key, err := certutil.GenerateSelfSignedCertKey("far.default.svc", []net.IP{net.IPv4(127, 0, 0, 1)}, nil)
	harness.Must(t, err)
	pair, err := tls.X509KeyPair(cert, key)
	harness.Must(t, err)
	f := &farEnd{ca: cert}
	server := httptest.NewUnstartedServer(f)
	server.TLS, server.Config.ErrorLog = &tls.Config{Certificates: []tls.Certificate{pair}}, log.New(io.Discard, "", 0)
	server.StartTLS()
	t.Cleanup(server.Close)
	f.port = server.Listener.Addr().(*net.TCPAddr).Port
	return f
}

func (f *farEnd) ServeHTTP(w http.ResponseWriter, call *http.Request) {
	caller := f.caller(call.RemoteAddr)
	// A direct connection would be reused for as long as it works. An agent's stays in the
	// API server's pool, which must cope when the agent goes.
	if caller != "agent" {
		w.Header().Set("Connection", "close")
	}
	w.Header().Set("Content-Type", "application/json")
	var review admissionv1.AdmissionReview
	switch {
	case call.URL.Path == "/apis" || strings.HasPrefix(call.URL.Path, "/openapi/"):
		http.NotFound(w, call)
	case call.URL.Path == "/apis/far.example.com/v1":
		_ = json.NewEncoder(w).Encode(metav1.APIResourceList{GroupVersion: "far.example.com/v1"})
	case json.NewDecoder(call.Body).Decode(&review) == nil && review.Request != nil:
		review.Response = &admissionv1.AdmissionResponse{UID: review.Request.UID, Result: &metav1.Status{Message: "called by " + caller}}
		_ = json.NewEncoder(w).Encode(review)
	default:
		_ = json.NewEncoder(w).Encode("called by " + caller)
	}
}

// caller finds the socket with a local address among the descriptors of the known processes.
func (f *farEnd) caller(address string) string {
	table, _ := os.ReadFile("/proc/net/tcp")
	local := fmt.Sprintf(":%04X", netip.MustParseAddrPort(address).Port())
	var sockets []string
	for line := range strings.Lines(string(table)) {
		if fields := strings.Fields(line); len(fields) > 9 && strings.HasSuffix(fields[1], local) {
			sockets = append(sockets, "socket:["+fields[9]+"]")
		}
	}
	for pid, name := range f.callers.Range {
		descriptors, _ := filepath.Glob(fmt.Sprintf("/proc/%d/fd/*", pid))
		for _, descriptor := range descriptors {
			if target, _ := os.Readlink(descriptor); slices.Contains(sockets, target) {
				return name.(string)
			}
		}
	}
	return "nobody"
}

// install registers the far end with a cluster, in each of its roles.
func (f *farEnd) install(t *testing.T, m *harness.Master) {
	webhook := func(name, target string) string {
		ca, _ := json.Marshal(f.ca)
		return fmt.Sprintf(`{name: %s.far.example.com, clientConfig: {%s, caBundle: %s}, sideEffects: None, admissionReviewVersions: [v1],
  objectSelector: {matchLabels: {far: %[1]s}}, rules: [{operations: [CREATE], apiGroups: [""], apiVersions: [v1], resources: [configmaps]}]}`, name, target, ca)
	}
	service := fmt.Sprintf("service: {namespace: default, name: far, port: %d}", f.port)
	accountToken(t, m, metav1.NamespaceDefault, "default") // A pod needs that account.
	m.CLI("kubectl", "create", "--validate=false", "-f", m.Write("far.yaml", fmt.Sprintf(`---
{apiVersion: v1, kind: Service, metadata: {name: far}, spec: {type: ExternalName, externalName: localhost}}
---
{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingWebhookConfiguration, metadata: {name: far}, webhooks: [%s, %s]}
---
{apiVersion: apiregistration.k8s.io/v1, kind: APIService, metadata: {name: v1.far.example.com},
  spec: {group: far.example.com, version: v1, groupPriorityMinimum: 1, versionPriority: 1, insecureSkipTLSVerify: true, %s}}
---
{apiVersion: v1, kind: Node, metadata: {name: far},
  status: {addresses: [{type: InternalIP, address: 127.0.0.1}], daemonEndpoints: {kubeletEndpoint: {Port: %d}}}}
---
{apiVersion: v1, kind: Pod, metadata: {name: far}, spec: {nodeName: far, tolerations: [{operator: Exists}], containers: [{name: main, image: none}]}}
`, webhook("service", service), webhook("url", "url: 'https://"+harness.Loopback(f.port)+"'"), service, f.port)))
}

// awaitCaller waits until a master's calls into the cluster come from caller.
func awaitCaller(t *testing.T, m *harness.Master, caller string) {
	t.Helper()
	client := m.Client()
	admit := func(label string) ([]byte, error) {
		probe := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: "probe", Labels: map[string]string{"far": label}}}
		_, err := client.CoreV1().ConfigMaps(metav1.NamespaceDefault).Create(t.Context(), probe, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
		return nil, err
	}
	for _, c := range []struct {
		what, want string
		call       func() ([]byte, error)
	}{
		{"a webhook behind a Service", caller, func() ([]byte, error) { return admit("service") }},
		{"a webhook on the master's loopback", "master", func() ([]byte, error) { return admit("url") }},
		{"an aggregated API", caller, func() ([]byte, error) {
			return client.RESTClient().Get().AbsPath("/apis/far.example.com/v1/things").DoRaw(t.Context())
		}},
		{"a kubelet", caller, func() ([]byte, error) {
			return client.CoreV1().Pods(metav1.NamespaceDefault).GetLogs("far", &corev1.PodLogOptions{InsecureSkipTLSVerifyBackend: true}).DoRaw(t.Context())
		}},
	} {
		harness.Eventually(t, c.what+" to be called by "+c.want, func() error {
			body, err := c.call()
			answer := fmt.Sprint(string(body), " ", err)
			return harness.Unless(strings.Contains(answer, "called by "+c.want), "the answer is %s", answer)
		})
	}
}
