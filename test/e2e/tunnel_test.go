package e2e

import (
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"strconv"
	"strings"
	"syscall"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	certutil "k8s.io/client-go/util/cert"

	"github.com/master/master/internal/components/tunnel"
	"github.com/master/master/internal/supervisor"
	"github.com/master/master/pkg/config"
	"github.com/master/master/test/harness"
)

const connectedAgents = `konnectivity_network_proxy_server_ready_backends{proxy_strategy="default"}`

func TestTunnel(t *testing.T) {
	t.Parallel()
	m, port, far := harness.New(t), harness.Port(t), startFarEnd(t)
	squatter, err := net.Listen("tcp", harness.Loopback(port))
	harness.Must(t, err)
	defer squatter.Close()
	// At the default verbosity, the log shows only the first of several refusals.
	settings := fmt.Sprintf("logging: {verbosity: 1}\nstatus: {profiling: true}\ntunnel: {port: %d}\n", port)
	m.Start("--config", m.Write("master.yaml", settings+"with: [tunnel]"))
	far.callers.Store(m.PID(), "master")

	t.Log("With the tunnel down, master dials directly.")
	harness.Contains(t, m.AwaitState("tunnel", supervisor.Backoff).LastError, "choose another tunnel.port")
	far.install(t, m)
	awaitCaller(t, m, "master")
	harness.Contains(t, m.CLI("status"), "tunnel: it is not running, so the API server dials")
	squatter.Close()
	m.CLI("restart", "tunnel")
	m.CLI("wait")

	t.Log("Agents without the right token are refused.")
	m.CLI("kubectl", "create", "serviceaccount", agentName)
	for reason, refused := range map[string]*harness.Process{
		"Authentication context was not found": startAgent(t, m, "no-token", "", "--service-account-token-path="),
		"service account. Expected":            startAgent(t, m, "other-account", accountToken(t, m, metav1.NamespaceSystem, "default", agentAudience)),
		"namespace. Expected":                  startAgent(t, m, "other-namespace", accountToken(t, m, metav1.NamespaceDefault, agentName, agentAudience)),
		"is invalid for the target audiences":  startAgent(t, m, "other-audience", accountToken(t, m, metav1.NamespaceSystem, agentName)),
	} {
		refused.AwaitLog("cannot connect once")
		m.AwaitLog(reason)
		harness.Contains(t, m.CLI("status"), noAgent)
		refused.Kill()
	}
	awaitCaller(t, m, "master")

	t.Log("With an agent, master dials through it.")
	token := accountToken(t, m, metav1.NamespaceSystem, agentName, agentAudience)
	agent := startAgent(t, m, "agent", token)
	far.callers.Store(agent.PID(), "agent")
	m.AwaitNoProblem("tunnel")
	awaitCaller(t, m, "agent")
	m.AwaitSeries("/metrics/tunnel", connectedAgents, 1)
	if _, found := m.Scrape("/metrics/process").Sum("konnectivity_"); found {
		t.Error("the process's view has the tunnel's series")
	}

	t.Log("Restarts leave nothing behind.")
	fetch := profiler(t, m)
	goroutines := func() (count int) {
		for stack := range strings.SplitSeq(fetch("goroutine?debug=2"), "\n\n") {
			if strings.Contains(stack, "apiserver-network-proxy") || strings.Contains(stack, "bufconn") || strings.Contains(stack, `"tunnel/`) || strings.Contains(stack, " tunnel/") {
				count++
			}
		}
		return count
	}
	for range 3 {
		m.CLI("restart", "tunnel")
		m.AwaitNoProblem("tunnel")
		awaitCaller(t, m, "agent")
	}
	m.CLI("restart", "apiserver")
	awaitCaller(t, m, "agent")

	t.Log("A new certificate is served without a restart.")
	before, restarts := tunnelSerial(t, m, port), m.Status("tunnel").Restarts
	m.CLI("certs", "rotate")
	if tunnelSerial(t, m, port) == before || m.Status("tunnel").Restarts != restarts {
		t.Error("the old certificate is served, or the tunnel restarted")
	}

	t.Log("When the agent dies, its pooled connections go with it.")
	agent.Kill()
	m.AwaitProblem(noAgent)
	awaitCaller(t, m, "master")

	t.Log("The tunnel stays with the API server, and its agent's manifest can move.")
	harness.Contains(t, m.Try("split", "tunnel", "--output", m.Path("tunnel")).Stderr, "cannot move to a unit")
	m.CLI("split", "addons", "--output", m.Path("addons"))
	harness.Contains(t, m.CLI("config", "view", "--config", m.Path("addons/master.yaml")), "tunnel-endpoint="+harness.Loopback(port), agentName)

	t.Log("A reload removes the tunnel.")
	if goroutines() == 0 {
		t.Error("the test cannot see the tunnel's goroutines")
	}
	m.Write("master.yaml", settings)
	m.CLI("reload")
	m.AwaitNoProblem("tunnel")
	harness.Eventually(t, "the goroutines of every attempt to end", func() error { return harness.Unless(goroutines() == 0, "some are left") })
	if strings.Contains(m.Log(), token) {
		t.Error("the log has the agent's token")
	}
}

func tunnelSerial(t *testing.T, m *harness.Master, port int) string {
	roots, err := certutil.NewPool(m.Dir + "/pki/serving-ca.crt")
	harness.Must(t, err)
	conn, err := tls.Dial("tcp", harness.Loopback(port), &tls.Config{RootCAs: roots, NextProtos: []string{"h2"}})
	harness.Must(t, err)
	defer conn.Close()
	return conn.ConnectionState().PeerCertificates[0].SerialNumber.String()
}

// A webhook that only an agent could reach refuses every write, and there is no agent.
func TestTunnelAgentStartsBehindAnUnreachableWebhook(t *testing.T) {
	t.Parallel()
	m := harness.New(t)
	m.StartReady("--with", "tunnel", "--simulated-nodes", "1", "--config", m.Write("master.yaml", fmt.Sprintf("tunnel: {port: %d}", harness.Port(t))))
	m.CLI("wait")
	client := m.Client()
	m.CLI("kubectl", "-n", "kube-system", "delete", "--cascade=foreground", "daemonset/"+agentName, "serviceaccount/"+agentName)
	rest := fmt.Sprintf(`metadata: {name: all}, webhooks: [{name: all.example.com, sideEffects: None, admissionReviewVersions: [v1],
  clientConfig: {service: {namespace: default, name: far, port: %d}}, rules: [{operations: ["*"], apiGroups: ["*"], apiVersions: ["*"], resources: ["*/*"]}]}]`, harness.Port(t))
	m.CLI("kubectl", "create", "--validate=false", "-f", m.Write("webhooks.yaml", fmt.Sprintf(`---
{apiVersion: v1, kind: Service, metadata: {name: far}, spec: {type: ExternalName, externalName: localhost}}
---
{apiVersion: admissionregistration.k8s.io/v1, kind: MutatingWebhookConfiguration, %s}
---
{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingWebhookConfiguration, %[1]s}
`, rest)))
	imitation := harness.Pod(agentName + "-x")
	imitation.Namespace = metav1.NamespaceSystem
	harness.Eventually(t, "the webhook to refuse other pods", func() error {
		_, err := client.CoreV1().Pods(metav1.NamespaceSystem).Create(t.Context(), imitation, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
		return harness.Unless(err != nil && strings.Contains(err.Error(), "all.example.com"), "a pod gets %v", err)
	})

	m.CLI("restart", "controllers")
	m.CLI("restart", "addons")
	var pod corev1.Pod
	harness.Eventually(t, "the agent's pod to run", func() error {
		pods, err := client.CoreV1().Pods(metav1.NamespaceSystem).List(t.Context(), metav1.ListOptions{LabelSelector: "k8s-app=" + agentName})
		if err != nil || len(pods.Items) != 1 {
			return errors.Join(err, errors.New("there is no such pod"))
		}
		pod = pods.Items[0]
		return harness.Unless(pod.Status.Phase == corev1.PodRunning, "it is %s", pod.Status.Phase)
	})
	// The token is requested as a kubelet would request it.
	kubelet := m.Kubeconfig("system:node:"+pod.Spec.NodeName, "system:nodes")
	var token string
	harness.Eventually(t, "the kubelet to get the agent's token", func() error {
		result := m.Try("kubectl", "--kubeconfig", kubelet, "-n", "kube-system", "create", "token", agentName, "--audience", agentAudience,
			"--bound-object-kind", "Pod", "--bound-object-name", pod.Name, "--bound-object-uid", string(pod.UID))
		token = strings.TrimSpace(result.Stdout)
		return harness.Unless(result.Code == 0, "%s", result.Stderr)
	})
	agent := startAgent(t, m, "agent", token)
	m.AwaitNoProblem("tunnel:")

	t.Log("An agent that stops answering is dropped.")
	agent.Signal(syscall.SIGSTOP)
	m.AwaitProblem(noAgent)
}

// tunnelPeerPort returns a peer port for which the tunnel's default port is free, and that port.
func tunnelPeerPort(t *testing.T) (peerPort int, address string) {
	for range 100 {
		peerPort = harness.Port(t)
		address = harness.Loopback(tunnel.Port(config.Tunnel{}, uint16(peerPort)))
		// Holding the UDP port keeps other tests from the number, as harness.Port does.
		claim, err := net.ListenPacket("udp", address)
		if err != nil {
			continue
		}
		t.Cleanup(func() { claim.Close() })
		if probe, err := net.Listen("tcp", address); err == nil {
			probe.Close()
			return peerPort, address
		}
	}
	t.Fatal("no free port")
	return 0, ""
}

// The agent's endpoint leads to the first master that is up, as a virtual IP does.
func TestTunnelWithThreeMasters(t *testing.T) {
	t.Parallel()
	endpoint, err := net.Listen("tcp", "127.0.0.1:0")
	harness.Must(t, err)
	var masters []*haMaster
	var tunnels []string
	for range 3 {
		m := &haMaster{Master: harness.New(t)}
		peerPort, address := tunnelPeerPort(t)
		m.args = []string{"api", "--with", "tunnel", "--peer-port", strconv.Itoa(peerPort),
			"--config", m.Write("master.yaml", fmt.Sprintf("tunnel: {endpoint: '%s'}", endpoint.Addr()))}
		masters, tunnels = append(masters, m), append(tunnels, address)
	}
	haBalance(t, endpoint, tunnels)
	first, far := masters[0], startFarEnd(t)
	awaitAgent := func(masters ...*haMaster) {
		t.Helper()
		for _, m := range masters {
			far.callers.Store(m.PID(), "master")
			m.AwaitState("tunnel", supervisor.Running)
			m.AwaitNoProblem("tunnel:")
			awaitCaller(t, m.Master, "agent")
		}
	}
	first.StartReady(first.args...)
	first.CLI("kubectl", "create", "serviceaccount", "default")
	far.install(t, first.Master)
	agent := startAgent(t, first.Master, "agent", accountToken(t, first.Master, metav1.NamespaceSystem, agentName, agentAudience))
	far.callers.Store(agent.PID(), "agent")
	awaitAgent(first)

	t.Log("The running agent reaches masters that join.")
	for _, m := range masters[1:] {
		m.join(first)
		awaitAgent(m)
	}
	awaitAgent(masters...)

	t.Log("It outlives the master that relayed it, and finds that master again.")
	first.Kill()
	awaitAgent(masters[1:]...)
	first.start()
	awaitAgent(masters...)
}
