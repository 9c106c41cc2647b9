package e2e

import (
	archivetar "archive/tar"
	"bytes"
	"compress/gzip"
	"encoding/base64"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/master/master/internal/supervisor"
	"github.com/master/master/test/harness"
)

// brokenExtensions has three webhooks that fail in different ways, and an APIService with nothing behind it.
const brokenExtensions = `
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata: {name: broken}
webhooks:
- &hook
  name: garbled.example.com
  clientConfig: {url: "%s/sesame-in-a-path", caBundle: %s}
  rules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [podtemplates]}]
  sideEffects: None
  admissionReviewVersions: [v1]
- {<<: *hook, name: closed.example.com, clientConfig: {url: "https://%s"}, failurePolicy: Ignore}
- {<<: *hook, name: empty.example.com, clientConfig: {service: {namespace: default, name: empty}}}
---
{apiVersion: v1, kind: Service, metadata: {name: empty}, spec: {selector: {app: none}, ports: [{port: 443}]}}
---
apiVersion: apiregistration.k8s.io/v1
kind: APIService
metadata: {name: v1.gone.example.com}
spec: {group: gone.example.com, version: v1, groupPriorityMinimum: 1, versionPriority: 1, service: {namespace: default, name: gone}}
`

// lacksFindings returns an error unless the output has each finding, with a remedy. A finding
// is written as its severity and check, a colon, and a part of its text.
func lacksFindings(result harness.Result, findings ...string) error {
	var errs []error
	printed := regexp.MustCompile(`(?m)^\S.*(?:\n .*)*`).FindAllString(result.Stdout, -1)
next:
	for _, finding := range findings {
		head, text, _ := strings.Cut(finding, ": ")
		for _, one := range printed {
			if one = strings.Join(strings.Fields(one), " "); strings.HasPrefix(one, head+" ") && strings.Contains(one, text) && strings.Contains(one, "Remedy: ") {
				continue next
			}
		}
		errs = append(errs, fmt.Errorf("%q is missing", finding))
	}
	return harness.Unless(len(errs) == 0 && result.Code == 1, "%v\nexit %d:\n%s%s", errors.Join(errs...), result.Code, result.Stdout, result.Stderr)
}

func gunzip(t *testing.T, data []byte) []byte {
	reader, err := gzip.NewReader(bytes.NewReader(data))
	harness.Must(t, err)
	data, err = io.ReadAll(reader)
	harness.Must(t, err)
	return data
}

// diagnoseToArchive requires the findings, and that neither the archive nor the output has a secret.
func diagnoseToArchive(t *testing.T, m *harness.Master, secrets []string, findings ...string) (files map[string]string) {
	t.Helper()
	path := filepath.Join(t.TempDir(), "report.tar.gz")
	result := m.Try("diagnose", "--output", path)
	if err := lacksFindings(result, findings...); err != nil {
		t.Error(err)
	}
	data, err := os.ReadFile(path)
	harness.Must(t, err)
	files = map[string]string{"the output": result.Stdout + result.Stderr}
	for archive := archivetar.NewReader(bytes.NewReader(gunzip(t, data))); ; {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			break
		}
		harness.Must(t, err)
		content, err := io.ReadAll(archive)
		harness.Must(t, err)
		if strings.HasSuffix(header.Name, ".pprof") {
			content = gunzip(t, content)
		}
		files[strings.TrimPrefix(header.Name, "master-diagnose/")] = string(content)
	}
	for name, content := range files {
		for _, secret := range secrets {
			if at := strings.Index(content, secret); at >= 0 {
				t.Errorf("%s has the secret %q: %q", name, secret, content[max(0, at-200):at+len(secret)])
			}
		}
	}
	return files
}

// keyMaterial returns parts of every private key and encryption key in a data directory, in each encoding.
func keyMaterial(t *testing.T, m *harness.Master) (parts []string) {
	paths, _ := filepath.Glob(filepath.Join(m.Dir, "pki", "*.*"))
	for _, path := range append(paths, m.AdminKubeconfig()) {
		content, err := os.ReadFile(path)
		harness.Must(t, err)
		for _, match := range regexp.MustCompile(`(?:secret:|client-key-data:|BEGIN [A-Z ]*PRIVATE KEY-----)\s+(\S+)`).FindAllSubmatch(content, -1) {
			raw, err := base64.StdEncoding.DecodeString(string(match[1]))
			harness.Must(t, err)
			parts = append(parts, string(match[1]), string(raw))
		}
	}
	if len(parts) < 20 {
		t.Fatalf("only %d parts of keys were found", len(parts))
	}
	return parts
}

func TestDiagnose(t *testing.T) {
	t.Parallel()
	m := harness.New(t)
	// Every secret that the test chooses has "sesame" in it.
	m.Env = []string{"UPLOAD_PASSWORD=sesame-in-the-environment"}
	m.StartReady("--config", m.Write("master.yaml", ""), "--apiserver-arg", "service-account-jwks-uri=https://me:sesame-in-a-flag@localhost/keys",
		"--apiserver-arg", "token-auth-file="+m.Write("tokens.csv", "sesame-in-a-file,ali,1\n"))
	harness.Eventually(t, "a healthy master to have no problem", func() error {
		result := m.Try("diagnose")
		return harness.Unless(result.Code == 0 && strings.Contains(result.Stdout, "Found no problem") && !strings.Contains(result.Stdout, "skipped"), "%+v", result)
	})
	expectExit(t, m.Try("diagnose", "--output", m.Path("master.yaml")), 2, "exists; name a new file")

	m.CLI("log-level", "7")
	m.CLI("kubectl", "create", "secret", "generic", "hidden", "--from-literal", "word=sesame-in-a-Secret")
	bootstrapToken := strings.TrimSpace(m.CLI("token", "create"))
	accountToken := strings.TrimSpace(m.CLI("kubectl", "create", "token", "default"))
	m.CLI("kubectl", "get", "--raw", "/version?anything=sesame-in-a-query")
	m.CLI("log-level", "0")
	secrets := append(keyMaterial(t, m), "sesame", base64.StdEncoding.EncodeToString([]byte("sesame-in-a-Secret")), bootstrapToken, accountToken)

	t.Run("a cluster with faults", func(t *testing.T) {
		m := m.In(t)
		garbled := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "no review") }))
		defer garbled.Close()
		ca := base64.StdEncoding.EncodeToString(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: garbled.Certificate().Raw}))
		m.CLI("kubectl", "create", "-f", m.Write("broken.yaml", fmt.Sprintf(brokenExtensions, garbled.URL, ca, harness.Loopback(harness.Port(t)))))
		harness.Eventually(t, "a call of the webhook", func() error {
			_, err := m.Client().CoreV1().PodTemplates("default").Create(t.Context(), &corev1.PodTemplate{}, metav1.CreateOptions{})
			return harness.Unless(err != nil && strings.Contains(err.Error(), "garbled.example.com"), "%v", err)
		})
		_, err := m.Client().CoordinationV1().Leases(corev1.NamespaceNodeLease).Create(t.Context(), &coordinationv1.Lease{
			ObjectMeta: metav1.ObjectMeta{Name: "late"}, Spec: coordinationv1.LeaseSpec{RenewTime: &metav1.MicroTime{Time: time.Now().Add(-time.Hour - 30*time.Second)}},
		}, metav1.CreateOptions{})
		harness.Must(t, err)
		m.CLI("kubeconfig", "visitor", "--valid-for", "1h")
		m.Write("master.yaml", `without: [scheduler]
snapshots: {interval: 5s, command: [sh, -c, 'echo $0 $UPLOAD_PASSWORD >&2; exit 1', sesame-in-a-command]}`)
		m.CLI("reload")
		m.Write("master.yaml", `endpoint: "me:sesame-in-a-mistake@example.com"
scheduler: {args: {plugin-password: sesame-in-an-arg}}
etcd: {servers: ["postgres://kine:sesame-in-a-URL@db/kine"]}`)
		m.Try("reload")
		// The secrets are in the log, so their absence from the archive means something.
		for _, secret := range []string{"sesame-in-a-query", "sesame-in-a-command sesame-in-the-environment"} {
			m.AwaitLog(secret)
		}

		files := diagnoseToArchive(t, m, secrets,
			"PROBLEM configuration: etcd.servers", "PROBLEM process: the last reload was refused", "PROBLEM process: sh: exit status 1",
			"WARNING clocks: kube-node-lease/late is 1h0m", `WARNING certificates: "visitor", expires in`, "PROBLEM Leases: scheduler: nobody leads it",
			"WARNING webhooks: garbled.example.com can be reached, but", "WARNING webhooks: closed.example.com fails",
			"PROBLEM webhooks: default/empty has no ready pod", "PROBLEM APIServices: v1.gone.example.com is unavailable")
		for name, want := range map[string]string{
			"findings.txt": "Remedy: ", "status.json": `"state": "Running"`, "config.yaml": "postgres://REDACTED@db/kine", "last-config.yaml": "interval: 5s",
			"log.txt": "Reload refused", "metrics.txt": "etcd_disk_wal_fsync_duration_seconds", "host.txt": "Max open files",
			"profiles/goroutines.txt": "etcdserver", "profiles/heap.pprof": "inuse_space", "profiles/cpu.pprof": "nanoseconds",
		} {
			if !strings.Contains(files[name], want) {
				t.Errorf("%s lacks %q; missing.txt says %q", name, want, files["missing.txt"])
			}
		}
	})

	t.Run("a suspended process", func(t *testing.T) {
		m := m.In(t)
		m.Signal(syscall.SIGSTOP)
		files := diagnoseToArchive(t, m, secrets, fmt.Sprintf("PROBLEM process: kill -CONT %d", m.PID()), "PROBLEM API server: does not answer")
		harness.Contains(t, files["log.txt"]+files["missing.txt"], "INFO  Ready", "metrics.txt: the process is suspended")
		if !regexp.MustCompile(`(?m)^ok +ports .* is master's`).MatchString(files["findings.txt"]) {
			t.Error("its own ports are held against it")
		}
	})
	m.Kill()

	t.Run("a dead API server", func(t *testing.T) {
		m := m.In(t)
		m.Start("api", "--apiserver-arg", "tls-min-version=TLS13")
		m.AwaitState("apiserver", supervisor.Backoff)
		files := diagnoseToArchive(t, m, secrets, "PROBLEM configuration: --tls-min-version", "PROBLEM process: --tls-min-version", "PROBLEM API server: ")
		harness.Contains(t, files["profiles/goroutines.txt"], "goroutine profile")
	})

	t.Run("a master that cannot start", func(t *testing.T) {
		m := m.In(t)
		squatter, err := net.Listen("tcp", harness.Loopback(m.StatusPort))
		harness.Must(t, err)
		defer squatter.Close()
		expectExit(t, harness.Finish(t, m.StartCommand("--config", m.Write("master.yaml", "etcd: {minFreeSpace: 1Pi}"))), 1, "is in use")
		harness.WriteFile(t, filepath.Join(m.Dir, "pki", "client-ca.key"), "sesame-in-a-damaged-key")
		harness.Must(t, os.Chtimes(filepath.Join(m.Dir, "master.json"), time.Time{}, time.Now().Add(time.Hour)))
		diagnoseToArchive(t, m, secrets, "PROBLEM process: it ended with: port", fmt.Sprintf("PROBLEM ports: (process %d)", os.Getpid()),
			"PROBLEM certificates: client-ca.key is unusable", "PROBLEM disk space: etcd.minFreeSpace", "PROBLEM clocks: has gone back")

		m.Write("master.yaml", "snapshots: {command: [upload, sesame-in-a-broken-file")
		harness.Must(t, os.RemoveAll(filepath.Join(m.Dir, "etcd")))
		diagnoseToArchive(t, m, secrets, "PROBLEM configuration: master.yaml", "PROBLEM data directory: data is missing", "PROBLEM ports: is held by")
	})
}
