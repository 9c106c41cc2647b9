package e2e

import (
	"crypto/tls"
	"encoding/json"
	"io"
	"log/slog"
	"net"
	"net/http"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"

	"k8s.io/client-go/kubernetes"

	"github.com/master/master/internal/storage/datadir"
	"github.com/master/master/internal/storage/membership"
	"github.com/master/master/internal/storage/snapshot"
	"github.com/master/master/internal/supervisor"
	"github.com/master/master/test/harness"
)

// haMaster is a master with the arguments that it is always started with.
type haMaster struct {
	*harness.Master
	args     []string
	peerPort int
}

// haMasters returns masters that have not been started, behind one endpoint.
func haMasters(t *testing.T, count int, args ...string) []*haMaster {
	endpoint, err := net.Listen("tcp", "127.0.0.1:0")
	harness.Must(t, err)
	var masters []*haMaster
	var backends []string
	for range count {
		m := &haMaster{Master: harness.New(t), peerPort: harness.Port(t)}
		m.args = append(slices.Clone(args), "--endpoint", endpoint.Addr().String(), "--peer-port", strconv.Itoa(m.peerPort),
			"--config", m.Write("master.yaml", "leaderElection: {leaseDuration: 6s, renewDeadline: 5s, retryPeriod: 500ms}"))
		masters, backends = append(masters, m), append(backends, harness.Loopback(m.SecurePort))
	}
	haBalance(t, endpoint, backends)
	return masters
}

// haBalance forwards each connection to the first backend that accepts it.
func haBalance(t *testing.T, endpoint net.Listener, backends []string) {
	var forwarding sync.WaitGroup
	t.Cleanup(func() {
		endpoint.Close()
		forwarding.Wait() // the masters have been killed by now
	})
	pipe := func(to, from net.Conn) {
		_, _ = io.Copy(to, from)
		to.Close()
	}
	forwarding.Go(func() {
		for client, err := endpoint.Accept(); err == nil; client, err = endpoint.Accept() {
			var server net.Conn
			for i := 0; i < len(backends) && server == nil; i++ {
				server, _ = net.Dial("tcp", backends[i])
			}
			if server == nil {
				client.Close()
				continue
			}
			forwarding.Go(func() { pipe(client, server) })
			forwarding.Go(func() { pipe(server, client) })
		}
	})
}

func (m *haMaster) start() { m.Start(m.args...) }

func (m *haMaster) join(inviter *haMaster) {
	inviter.CLI("member", "invite", "--output", m.Path("join.yaml"))
	m.args = append(m.args, "--join", m.Path("join.yaml"))
	m.start()
}

func (m *haMaster) members(t *testing.T) (members membership.Members) {
	harness.Must(t, json.Unmarshal([]byte(m.CLI("member", "list", "-o", "json")), &members))
	return members
}

func (m *haMaster) metadata(t *testing.T) datadir.Metadata {
	metadata, err := datadir.Dir(m.Dir).ReadMetadata()
	harness.Must(t, err)
	return metadata
}

func (m *haMaster) awaitSingle(t *testing.T) {
	harness.Eventually(t, "the peer port to be closed", func() error {
		m.RequireAlive()
		probe, err := net.Listen("tcp", harness.Loopback(m.peerPort))
		if err == nil {
			probe.Close()
		}
		return harness.Unless(err == nil && !m.metadata(t).Membership.Clustered, "it is not (%v)", err)
	})
	m.AwaitReady()
	if members := m.members(t); len(members) != 1 {
		t.Errorf("the members are %+v", members)
	}
}

// haGrow starts the first master, and has the others join at the same time,
// under a load that goes through the endpoint and continues.
func haGrow(t *testing.T, masters []*haMaster) (client kubernetes.Interface, ledger *harness.Ledger, stopLoad func()) {
	first := masters[0]
	first.StartReady(first.args...)
	client, ledger = kubernetes.NewForConfigOrDie(harness.Config(t, first.Kubeconfig("ada", "system:masters"))), &harness.Ledger{}
	// The data is more than a new member receives in one message.
	for range 6 {
		harness.Must(t, ledger.Write(t.Context(), client, 500<<10))
	}
	stopLoad = ledger.Load(t, client)
	ledger.AwaitMore(t)
	for _, m := range masters[1:] {
		m.join(first)
	}
	for _, m := range masters {
		m.AwaitReady()
	}
	if voters, reachable := first.members(t).Votes(); voters != len(masters) || reachable != voters {
		t.Fatalf("the members are %+v", first.members(t))
	}
	return client, ledger, stopLoad
}

func haLose(t *testing.T, victim, witness *haMaster, client kubernetes.Interface, ledger *harness.Ledger, app string) {
	victim.Kill()
	ledger.AwaitMore(t)
	harness.Deploy(t, client, app, 2)
	ledger.Check(t, client)
	witness.AwaitProblem(victim.metadata(t).EtcdMember + " does not answer")
}

func TestThreeMasters(t *testing.T) {
	t.Parallel()
	masters := haMasters(t, 3, "--simulated-nodes", "1")
	first, second, third := masters[0], masters[1], masters[2]
	client, ledger, stopLoad := haGrow(t, masters)
	if taken := snapshotsTaken(t, first.Master, snapshot.BeforeJoin); len(taken) != 1 {
		t.Errorf("the snapshots from before the join: %+v", taken)
	}
	harness.Contains(t, first.CLI("config", "view"), "--election-timeout=1000 ")
	checkRestartRefuses(t, third.Master)

	haLose(t, first, second, client, ledger, "web")
	expectExit(t, second.Try("member", "remove", third.metadata(t).EtcdMember), 1, "would break the quorum")
	harness.Must(t, os.Remove(first.Dir+"/pki/etcd.peer.pem"))
	expectExit(t, first.Try("member", "recover"), 1, "the quorum is not lost")

	second.CLI("member", "remove", first.metadata(t).EtcdMember)
	expectExit(t, harness.Finish(t, first.StartCommand(first.args...)), 1, "has been removed")

	stopLoad()
	third.Kill()
	second.AwaitProblem("master member recover")
	expectExit(t, second.Try("member", "recover"), 1, "is running")
	second.Stop()
	expectExit(t, second.Try("member", "recover"), 0, "last writes may be missing")
	second.StartReady(second.args...)
	ledger.Check(t, client)
	harness.Must(t, ledger.Write(t.Context(), client, 10))
	second.awaitSingle(t)
}

func TestJoiningAndLeaving(t *testing.T) {
	t.Parallel()
	masters := haMasters(t, 3, "api")
	first, second, stranger := masters[0], masters[1], masters[2]
	first.StartReady(first.args...)
	expectExit(t, first.Try("member", "remove", first.metadata(t).EtcdMember), 1, "the only master")
	refusedJoin := func(file string, code int, want string, more ...string) {
		t.Helper()
		expectExit(t, harness.Finish(t, stranger.StartCommand(slices.Concat(stranger.args, more, []string{"--join", file})...)), code, want)
		if stranger.metadata(t).HasClusterKeys {
			t.Fatal("a master that was refused has keys")
		}
	}
	text := first.CLI("member", "invite")
	file := second.Write("join.yaml", "\uFEFF"+strings.ReplaceAll(text, "\n", "\r\n"))
	invitation, err := membership.ReadInvitation(file)
	if err != nil || strings.Contains(text+string(invitation.CAData), "PRIVATE") {
		t.Fatalf("the join file holds a key, or is unreadable: %v", err)
	}
	refusedJoin(file, 2, "serviceCIDRs is 10.7.0.0/16 here and 10.96.0.0/12 in the cluster", "--apiserver-arg", "service-cluster-ip-range=10.7.0.0/16")
	refusedJoin(stranger.Write("expired", first.CLI("member", "invite", "--valid-for", "1ms")), 1, "has expired")
	refusedJoin(stranger.Write("cut", text[:len(text)/2]), 2, "not a whole join file")
	otherCluster := invitation
	otherCluster.CAData, err = os.ReadFile(first.Dir + "/pki/client-ca.crt")
	harness.Must(t, err)
	mispinned, err := json.Marshal(otherCluster)
	harness.Must(t, err)
	refusedJoin(stranger.Write("mispinned", string(mispinned)), 1, "is not the master that made the join file")

	haAbandonJoin(t, first, stranger)
	// The test's own manager has no timeout, so it removes the learner immediately.
	cluster, err := membership.Connect(datadir.Dir(first.Dir))
	harness.Must(t, err)
	defer cluster.Close()
	manager := membership.Manager{Dir: datadir.Dir(first.Dir), Log: slog.New(slog.DiscardHandler), Local: func() membership.Local {
		return membership.Local{PeerURL: "https://" + harness.Loopback(first.peerPort)}
	}}
	for range 2 {
		harness.Must(t, manager.Reconcile(t.Context(), cluster))
	}
	first.awaitSingle(t)

	// None of the refusals has used the invitation up, and the join does.
	second.args = append(second.args, "--join", file)
	second.StartReady(second.args...)
	refusedJoin(file, 1, "has been used")
	second.AwaitProblem("with two masters")
	for _, m := range []*harness.Master{first.Master, second.Master} {
		harness.Contains(t, m.CLI("reload"), "No component had to restart")
	}
	checkPeerPortWantsAPeer(t, second)
	first.CLI("kubectl", "create", "secret", "generic", "shared", "--from-literal=word=sesame")
	if strings.Contains(first.Log()+second.Log(), invitation.Token) {
		t.Error("the token is in a log")
	}

	second.CLI("member", "remove", first.metadata(t).EtcdMember)
	if code := first.Wait(); code != 1 || strings.Contains(first.Log(), "Would not stop") {
		t.Errorf("the removed master ended with %d, or was slow to", code)
	}
	expectExit(t, harness.Finish(t, first.StartCommand(first.args...)), 1, "has been removed")
	second.awaitSingle(t)
	harness.Contains(t, second.CLI("kubectl", "get", "secret", "shared", "-o", "go-template={{.data.word | base64decode}}"), "sesame")
	if status := second.Status("apiserver"); status.State != supervisor.Running || status.Restarts != 0 {
		t.Errorf("the API server, after etcd's changes: %+v", status)
	}
}

// haAbandonJoin adds a member that never starts, like a master that died while joining.
func haAbandonJoin(t *testing.T, inviter, absent *haMaster) {
	invitation, err := membership.ReadInvitation(absent.Write("abandoned", inviter.CLI("member", "invite")))
	harness.Must(t, err)
	application := membership.JoinRequest{Name: "absent", PeerURL: "https://" + harness.Loopback(absent.peerPort)}
	_, err = membership.Join(t.Context(), invitation, application, func(error) {})
	harness.Must(t, err)
	harness.Contains(t, inviter.CLI("member", "list"), "learner", "unreachable")
	inviter.CLI("kubectl", "create", "configmap", "written-meanwhile")
}

func checkPeerPortWantsAPeer(t *testing.T, m *haMaster) {
	for leaf, admitted := range map[string]bool{"": false, "master.admin": false, "etcd.peer": true} {
		var pair tls.Certificate
		if file := m.Dir + "/pki/" + leaf + ".pem"; leaf != "" {
			var err error
			pair, err = tls.LoadX509KeyPair(file, file)
			harness.Must(t, err)
		}
		client := http.Client{Transport: &http.Transport{DisableKeepAlives: true, TLSClientConfig: &tls.Config{
			InsecureSkipVerify: true, GetClientCertificate: func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return &pair, nil },
		}}}
		response, err := client.Get("https://" + harness.Loopback(m.peerPort) + "/version")
		if err == nil {
			response.Body.Close()
		}
		if (err == nil) != admitted {
			t.Errorf("the peer port, for the certificate %q: %v", leaf, err)
		}
	}
}
