//go:build system

package system

import (
	"crypto/tls"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"maps"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"

	admissionv1 "k8s.io/api/admission/v1"
	certutil "k8s.io/client-go/util/cert"

	"github.com/master/master/internal/supervisor"
	"github.com/master/master/test/harness"
)

// Go never proxies a loopback address. So the test runs again in a network namespace of its
// own, in which all of 192.0.2.0/24 and of the Service range are local. The masters are at
// .1 and .2, the node at .50 and the pod at .60.
func TestOnlyOutsideTrafficUsesTheProxy(t *testing.T) {
	t.Parallel()
	if master := os.Getenv("PROXY_TEST_MASTER"); master != "" {
		testBehindProxy(t, master, os.Getenv("PROXY_TEST_SCHEDULER"))
		return
	}
	requireProgram(t, "ip")
	hosts := harness.WriteFile(t, filepath.Join(t.TempDir(), "hosts"), "127.0.0.1 localhost\n192.0.2.1 api.test alias.test etcd.test\n")
	const script = `ip link set lo up; ip address add 192.0.2.1/24 dev lo; ip address add 10.96.0.1/24 dev lo; mount --bind "$0" /etc/hosts; exec "$@"`
	command := exec.CommandContext(t.Context(), requireProgram(t, "unshare"), "--map-root-user", "--net", "--pid", "--fork", "--kill-child", "--mount-proc",
		"sh", "-ec", script, hosts, os.Args[0], "-test.run=^"+t.Name()+"$", "-test.timeout=15m")
	command.Env = append(os.Environ(), "HTTPS_PROXY=", "https_proxy=", "NO_PROXY=", "no_proxy=",
		"PROXY_TEST_MASTER="+harness.Build(t, harness.MasterProgram), "PROXY_TEST_SCHEDULER="+harness.Build(t, harness.StockScheduler))
	if output, err := command.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
}

// calls is what a server has been asked for.
type calls struct {
	mu   sync.Mutex
	seen map[string]int
}

func (c *calls) note(what string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.seen[what]++
}

// take returns the calls so far, and forgets them.
func (c *calls) take() []string {
	c.mu.Lock()
	defer c.mu.Unlock()
	defer clear(c.seen)
	return slices.Sorted(maps.Keys(c.seen))
}

// refusingProxy returns the URL of a proxy that forwards nothing.
func refusingProxy(t *testing.T) (string, *calls) {
	asked := &calls{seen: map[string]int{}}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, call *http.Request) {
		asked.note(call.Host)
		w.WriteHeader(http.StatusBadGateway)
	}))
	t.Cleanup(server.Close)
	return server.URL, asked
}

// serveAsWorker plays a kubelet, a pod, a webhook and an aggregated API on port 10250.
func serveAsWorker(t *testing.T) (ca []byte, asked *calls) {
	ca, key, err := certutil.GenerateSelfSignedCertKey("app.default.svc", []net.IP{net.ParseIP("192.0.2.50")}, nil)
	harness.Must(t, err)
	pair, err := tls.X509KeyPair(ca, key)
	harness.Must(t, err)
	listener, err := net.Listen("tcp", ":10250")
	harness.Must(t, err)
	asked = &calls{seen: map[string]int{}}
	server := &httptest.Server{Listener: listener, TLS: &tls.Config{Certificates: []tls.Certificate{pair}}, Config: &http.Server{
		Handler: http.HandlerFunc(func(w http.ResponseWriter, call *http.Request) {
			asked.note(call.URL.Path)
			var review admissionv1.AdmissionReview
			if json.NewDecoder(call.Body).Decode(&review) == nil && review.Request != nil {
				review.Response = &admissionv1.AdmissionResponse{UID: review.Request.UID, Allowed: true}
			}
			w.Header().Set("Content-Type", "application/json")
			_ = json.NewEncoder(w).Encode(review)
		}),
	}}
	server.StartTLS()
	t.Cleanup(server.Close)
	return ca, asked
}

const workerObjects = `
{apiVersion: v1, kind: Node, metadata: {name: worker}, status: {addresses: [{type: InternalIP, address: 192.0.2.50}]}}
---
{apiVersion: v1, kind: ServiceAccount, metadata: {name: app}}
---
{apiVersion: v1, kind: Pod, metadata: {name: app}, spec: {nodeName: worker, serviceAccountName: app, containers: [{name: app, image: app}]}}
---
{apiVersion: v1, kind: Service, metadata: {name: app}, spec: {clusterIP: 10.96.0.60, ports: [{port: 10250}]}}
---
apiVersion: discovery.k8s.io/v1
kind: EndpointSlice
metadata: {name: app, labels: {kubernetes.io/service-name: app}}
addressType: IPv4
ports: [{port: 10250}]
endpoints: [{addresses: [192.0.2.60], conditions: {ready: true}, targetRef: {kind: Pod, namespace: default, name: app}}]
---
apiVersion: apiregistration.k8s.io/v1
kind: APIService
metadata: {name: v1.example.com}
spec: {group: example.com, version: v1, groupPriorityMinimum: 1, versionPriority: 1, insecureSkipTLSVerify: true, service: {namespace: default, name: app, port: 10250}}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata: {name: hooks}
webhooks:
- &hook
  name: service.example.com
  clientConfig: {caBundle: %s, service: {namespace: default, name: app, port: 10250, path: /admit}}
  rules: [{operations: [CREATE], apiGroups: [""], apiVersions: [v1], resources: [podtemplates]}]
  failurePolicy: Ignore
  sideEffects: None
  admissionReviewVersions: [v1]
- {<<: *hook, name: name.example.com, clientConfig: {url: "https://hook.test"}}
- {<<: *hook, name: address.example.com, clientConfig: {url: "https://203.0.113.7"}}
`

func testBehindProxy(t *testing.T, program, stockScheduler string) {
	proxy, proxied := refusingProxy(t)
	environment := []string{"HTTPS_PROXY=" + proxy, "HTTP_PROXY=" + proxy}
	newMaster := func() *harness.Master {
		m := harness.New(t)
		m.Program, m.Env = program, environment
		return m
	}
	ca, worker := serveAsWorker(t)
	m, second := newMaster(), newMaster()
	port := strconv.Itoa(m.SecurePort)
	settings := m.Write("master.yaml", fmt.Sprintf(`{endpoint: "api.test:%s", tlsSANs: [alias.test], serviceCIDRs: [10.96.0.0/24],
apiserver: {args: {kubelet-certificate-authority: %s, oidc-issuer-url: "https://203.0.113.9", oidc-client-id: a}}}`, port, m.Write("worker.crt", string(ca))))
	m.StartReady("--config", settings, "--bind-address", "192.0.2.1", "--without", "scheduler",
		"--etcd-arg", "listen-client-urls=http://192.0.2.1:2379", "--etcd-arg", "advertise-client-urls=http://192.0.2.1:2379")

	// Commands.
	m.CLI("kubectl", "apply", "-f", m.Write("objects.yaml", fmt.Sprintf(workerObjects, base64.StdEncoding.EncodeToString(ca))))
	m.CLI("kubectl", "patch", "pod", "app", "--subresource=status", "-p", `{"status": {"phase": "Running", "podIP": "192.0.2.60"}}`)
	m.CLI("kubectl", "--server", "https://alias.test:"+port, "get", "nodes")
	m.CLI("kubectl", "--kubeconfig", m.Kubeconfig("alice"), "auth", "whoami")
	m.CLI("token", "list")
	m.CLI("scrape-config", "--target", fmt.Sprint("192.0.2.1:", m.StatusPort))

	// The API server's calls into the cluster.
	template := m.Write("template.yaml", "{apiVersion: v1, kind: PodTemplate, metadata: {name: a}, template: {spec: {containers: [{name: a, image: a}]}}}")
	for _, websockets := range []string{"true", "false"} {
		m.Env = append(slices.Clip(environment), "KUBECTL_REMOTE_COMMAND_WEBSOCKETS="+websockets, "KUBECTL_PORT_FORWARD_WEBSOCKETS="+websockets)
		for path, command := range map[string]string{
			"/containerLogs/default/app/app": "logs app",
			"/exec/default/app/app":          "exec app -- true",
			"/portForward/default/app":       "port-forward app :80",
			"/node":                          "get --raw /api/v1/nodes/worker/proxy/node",
			"/pod":                           "get --raw /api/v1/namespaces/default/pods/https:app:10250/proxy/pod",
			"/service":                       "get --raw /api/v1/namespaces/default/services/https:app:10250/proxy/service",
			"/apis/example.com/v1/things":    "get --raw /apis/example.com/v1/things",
			"/admit":                         "create --dry-run=server -f " + template,
		} {
			harness.Eventually(t, "the worker to get "+path, func() error {
				result := m.Try(append([]string{"kubectl"}, strings.Fields(command)...)...)
				return harness.Unless(slices.Contains(worker.take(), path), "kubectl %s: %+v", command, result)
			})
		}
	}

	// Split units, an API server with an external etcd, and a second master.
	unit, dir := m.Split("scheduler")
	unit.Env = environment
	unit.Start("--config", filepath.Join(dir, "master.yaml"))
	unit.AwaitState("scheduler", supervisor.Running)
	unit.Stop()
	m.CLI("split", "scheduler", "--stock", "--output", m.Path("stock"), "--program", stockScheduler, "--status-port", fmt.Sprint(harness.Port(t)))
	command := harness.UnitCommand(t, m.Path("stock/kube-scheduler.service"))
	command.Env = append(command.Environ(), environment...)
	stock := harness.Launch(t, command)
	stock.AwaitLog("uccessfully acquired lease")
	stock.Kill()
	external := newMaster()
	external.StartReady("apiserver", "--etcd-servers", "http://etcd.test:2379", "--apiserver-arg", "etcd-prefix=/other")
	external.Stop()
	m.CLI("member", "invite", "--output", m.Path("join"))
	second.StartReady("api", "--config", settings, "--bind-address", "192.0.2.2", "--join", m.Path("join"))
	second.CLI("kubectl", "get", "node", "worker")

	// Traffic that leaves the cluster.
	m.Try("kubectl", "apply", "-f", "https://203.0.113.8/a.yaml")
	m.Try("kubectl", "--kubeconfig", m.Write("other.kubeconfig", `{current-context: a, contexts: [{name: a, context: {cluster: a, user: a}}],
users: [{name: a, user: {token: a}}], clusters: [{name: a, cluster: {server: "https://203.0.113.6:6443"}}]}`), "get", "--raw", "/")
	want := []string{"203.0.113.6:6443", "203.0.113.7:443", "203.0.113.8:443", "203.0.113.9:443", "hook.test:443"}
	if got := proxied.take(); !slices.Equal(got, want) {
		t.Errorf("the proxy was asked for %v, want %v", got, want)
	}

	explicit, askedExplicitly := refusingProxy(t)
	alice := m.Kubeconfig("alice")
	text, err := os.ReadFile(alice)
	harness.Must(t, err)
	m.Try("kubectl", "--kubeconfig", harness.WriteFile(t, alice, strings.Replace(string(text), "    server:", "    proxy-url: "+explicit+"\n    server:", 1)), "get", "--raw", "/")
	if got := askedExplicitly.take(); len(got) != 1 || !strings.HasSuffix(got[0], port) {
		t.Errorf("the kubeconfig's proxy-url was asked for %v", got)
	}
}
