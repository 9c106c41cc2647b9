package diagnose

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"golang.org/x/sys/unix"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	certutil "k8s.io/client-go/util/cert"

	"github.com/master/master/internal/files/atomicfile"
	"github.com/master/master/internal/pki"
	"github.com/master/master/internal/pki/rotation"
	"github.com/master/master/internal/process/control"
	"github.com/master/master/internal/storage/datadir"
	"github.com/master/master/internal/supervisor"
	"github.com/master/master/internal/telemetry/leaders"
	"github.com/master/master/pkg/config"
)

// TestDiagnose in test/e2e has the faults that a test can cause in a real master. These are the rest.

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// expect requires one finding, which has a remedy exactly if it needs one.
func expect(t *testing.T, found []Finding, severity Severity, text string) {
	t.Helper()
	if len(found) != 1 || found[0].Severity != severity || !strings.Contains(found[0].Message, text) || (found[0].Remedy != "") != (severity == Warning || severity == Problem) {
		t.Errorf("got %+v, want %s with %q", found, severity, text)
	}
}

func TestSlowDisk(t *testing.T) {
	dir := t.TempDir()
	synctest.Test(t, func(t *testing.T) {
		for delay, severity := range map[time.Duration]Severity{time.Millisecond: OK, 50 * time.Millisecond: Warning, 5 * time.Second: Warning} {
			times, err := timeSyncs(dir, func(*os.File) error { time.Sleep(delay); return nil })
			must(t, err)
			expect(t, judgeSyncs(dir, times), severity, "takes "+delay.String())
		}
	})
	if _, err := timeSyncs(dir, func(*os.File) error { return syscall.EIO }); !errors.Is(err, syscall.EIO) {
		t.Errorf("a failed sync gave %v", err)
	}
	if left, _ := os.ReadDir(dir); len(left) > 0 {
		t.Errorf("the probe has left %v", left)
	}
}

func TestARotationInProgressIsAWarning(t *testing.T) {
	d := &Diagnosis{}
	d.Dir = datadir.Dir(t.TempDir())
	store := pki.Store(d.Dir.PKI())
	must(t, os.MkdirAll(string(store), 0o700))
	must(t, store.CreateRoots())
	record, err := store.NewRotation(pki.ClientCA, nil)
	must(t, err)
	must(t, store.SetRotation(pki.ClientCA, record))
	d.status.Problems = rotation.InProgress(store)
	expect(t, d.checkProcess(t.Context()), Warning, "in progress")
	d.status.Problems = []string{"the rotation of a CA: it has failed"}
	expect(t, d.checkProcess(t.Context()), Problem, "has failed")
}

func TestSpace(t *testing.T) {
	disk := func(mebibytes, inodes uint64) syscall.Statfs_t {
		return syscall.Statfs_t{Bsize: 1 << 20, Bavail: mebibytes, Files: 1e6, Ffree: inodes}
	}
	expect(t, judgeSpace("/d", disk(5000, 1e5), 128<<20, 2<<30), OK, "4.9 GiB free")
	expect(t, judgeSpace("/d", disk(3000, 1e5), 128<<20, 2<<30), Warning, "only 2.9 GiB free")
	expect(t, judgeSpace("/d", disk(0, 1e5), 0, 0), Problem, "is full")
	expect(t, judgeSpace("/d", disk(5000, 3), 0, 0), Problem, "3 more files")
}

func TestClocks(t *testing.T) {
	expect(t, judgeKernelClock(unix.TIME_ERROR), Warning, "nothing synchronises")
	expect(t, orHealthy(judgeKernelClock(unix.TIME_OK), "fine"), OK, "fine")
	now := time.Now()
	judge := func(renewed, written time.Duration) []Finding {
		fields := new(metav1.FieldsV1)
		fields.SetRawString(`{"f:spec":{"f:renewTime":{}}}`)
		return judgeRenewals([]coordinationv1.Lease{{
			ObjectMeta: metav1.ObjectMeta{ManagedFields: []metav1.ManagedFieldsEntry{{Time: &metav1.Time{Time: now.Add(written)}, FieldsV1: fields}}},
			Spec:       coordinationv1.LeaseSpec{RenewTime: &metav1.MicroTime{Time: now.Add(renewed)}},
		}}, now)
	}
	expect(t, judge(-time.Minute, -time.Minute), OK, "1 Leases")
	expect(t, judge(-2*time.Hour, -time.Hour), OK, "0 Leases")
	expect(t, judge(time.Minute, 0), Warning, "1m0s ahead of the API server")
	expect(t, judge(time.Minute, time.Minute), Warning, "1m0s ahead of this host")
}

func TestCertificatesAge(t *testing.T) {
	d := &Diagnosis{Subject: Subject{Dir: datadir.Dir(t.TempDir()), Effective: config.Default()}, metadata: datadir.Metadata{HasClusterKeys: true}}
	const day = 24 * time.Hour
	synctest.Test(t, func(t *testing.T) {
		store := pki.Store(d.Dir.PKI())
		must(t, store.CreateRoots())
		expect(t, d.checkCertificates(t.Context()), OK, "5 certificates")

		must(t, store.Renew([]pki.Leaf{{Name: "leaf", Authority: pki.ClientCA, User: "leaf"}}, day))
		time.Sleep(2 * day)
		expect(t, d.checkCertificates(t.Context()), Problem, "leaf.pem expired 24h ago")
		must(t, atomicfile.Write(store.LeafFile("leaf"), nil))
		expect(t, d.checkCertificates(t.Context()), Problem, "leaf.pem is unusable")
		must(t, os.Remove(store.LeafFile("leaf")))

		own, _, err := certutil.GenerateSelfSignedCertKey("own", nil, nil)
		must(t, err)
		d.Effective.Status.CertFile = config.Path(t.TempDir() + "/own.crt")
		must(t, atomicfile.Write(string(d.Effective.Status.CertFile), own))
		time.Sleep(350 * day)
		expect(t, d.checkCertificates(t.Context()), Warning, "own.crt expires in 14d")

		time.Sleep(9 * 360 * day)
		expect(t, d.checkCertificates(t.Context())[1:2], Warning, "-ca.crt expires in")
	})
}

func TestProcessThatDoesNotAnswer(t *testing.T) {
	d := &Diagnosis{Subject: Subject{Dir: datadir.Dir(t.TempDir())}}
	d.askProcess(t.Context())
	expect(t, d.checkProcess(t.Context()), Problem, "is not running")

	lock, err := d.Dir.Lock()
	must(t, err)
	defer lock.Release()
	d.askProcess(t.Context())
	expect(t, d.checkProcess(t.Context()), Problem, "takes no commands yet")

	listener, err := control.Listen(t.Context(), d.Dir)
	must(t, err)
	defer listener.Close()
	ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer cancel()
	d.askProcess(ctx)
	expect(t, d.checkProcess(t.Context()), Problem, "does not answer")
}

func TestComponentsAndLeases(t *testing.T) {
	now, earlier := time.Now(), time.Now().Add(-10*time.Minute)
	expect(t, judgeComponent(supervisor.Status{State: supervisor.Starting, Since: now}), Warning, "Starting")
	expect(t, judgeComponent(supervisor.Status{State: supervisor.Waiting, Since: earlier, Detail: "for etcd"}), Problem, "Waiting for 10m: for etcd")
	expect(t, judgeComponent(supervisor.Status{State: supervisor.Backoff, LastError: "boom"}), Problem, "boom")
	expect(t, judgeComponent(supervisor.Status{State: supervisor.Running, Detail: "unhealthy"}), Problem, "unhealthy")
	expect(t, judgeComponent(supervisor.Status{State: supervisor.Running, LastErrorTime: earlier}), Warning, "has recovered")
	for state, severity := range map[leaders.State]Severity{leaders.Stalled: Problem, leaders.Elsewhere: OK, leaders.Unknown: Skipped} {
		d := &Diagnosis{status: control.Report{Leaders: []leaders.Leader{{State: state, Lease: &supervisor.Lease{Holder: "other"}, Detail: "other"}}}}
		expect(t, d.checkLeases(t.Context()), severity, "other")
	}
}

// withAPI returns a diagnosis whose API server has these answers, by the ends of their paths.
func withAPI(t *testing.T, answers map[string]string) *Diagnosis {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, call *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		for suffix, answer := range answers {
			if strings.HasSuffix(strings.TrimSuffix(call.URL.Path, "/"), suffix) {
				if !strings.HasPrefix(answer, "{") {
					w.WriteHeader(http.StatusServiceUnavailable)
				}
				fmt.Fprint(w, answer)
				return
			}
		}
		w.WriteHeader(http.StatusNotFound)
	}))
	t.Cleanup(server.Close)
	return &Diagnosis{cluster: kubernetes.NewForConfigOrDie(&rest.Config{Host: server.URL, QPS: -1})}
}

func TestAPIServerThatIsNotReady(t *testing.T) {
	d := withAPI(t, map[string]string{"/readyz": "[+]ping ok\n[-]etcd failed: reason withheld\n"})
	expect(t, d.checkAPIServer(t.Context()), Problem, "not ready: etcd")
}

func TestWebhookProbes(t *testing.T) {
	const service, ready = `{"spec": {"ports": [{"port": 443}]}}`, `{"items": [{"endpoints": [{}]}]}`
	for want, answers := range map[string]map[string]string{
		"does not exist":               {},
		"has no port 443":              {"/services/hook": `{}`},
		"Service ns/hook: i/o timeout": {"/services/hook": service, "/endpointslices": ready, "/proxy": "error trying to reach service: i/o timeout"},
		"<nil>":                        {"/services/hook": service, "/endpointslices": ready},
	} {
		err := withAPI(t, answers).probeWebhook(t.Context(), admissionv1.WebhookClientConfig{Service: &admissionv1.ServiceReference{Namespace: "ns", Name: "hook"}})
		if !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
	untrusted := httptest.NewTLSServer(http.NotFoundHandler())
	defer untrusted.Close()
	for want, bundle := range map[string]string{"unknown authority": "", "caBundle is unusable": "garbage"} {
		err := new(Diagnosis).probeWebhook(t.Context(), admissionv1.WebhookClientConfig{URL: &untrusted.URL, CABundle: []byte(bundle)})
		if !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}
