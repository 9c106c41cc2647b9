//go:build system

package system

import (
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/master/master/test/harness"
	"github.com/master/master/test/hosts"
)

// The API server's own files are mounted at other paths than they have on the host.
const (
	migrationAuditLog = "/var/log/kubernetes/audit.log"
	migrationSettings = `apiServer:
  extraArgs:
    - {name: encryption-provider-config, value: /config/encryption.yaml}
    - {name: audit-policy-file, value: /config/audit.yaml}
    - {name: audit-log-path, value: /audit/audit.log}
    - {name: audit-log-maxsize, value: "10000"}
  extraVolumes:
    - {name: config, hostPath: /etc/apiserver, mountPath: /config, readOnly: true}
    - {name: audit, hostPath: /var/log/kubernetes, mountPath: /audit, pathType: DirectoryOrCreate}`
)

var migrationFiles = map[string]string{
	"/etc/apiserver/encryption.yaml": `apiVersion: apiserver.config.k8s.io/v1
kind: EncryptionConfiguration
resources: [{resources: [secrets], providers: [{aescbc: {keys: [{name: own, secret: dGhpcyBrZXkgcHJvdGVjdHMgbm90aGluZyBhdCBhbGw=}]}}]}]
`,
	"/etc/apiserver/audit.yaml": `apiVersion: audit.k8s.io/v1
kind: Policy
omitStages: [RequestReceived]
rules: [{level: Metadata, verbs: [create, update, patch, delete, deletecollection]}]
`,
}

// The policy gives the load's pods a volume that does not exist. They are scheduled
// and reach the kubelet, which then starts no container for them.
const migrationObjects = `apiVersion: v1
kind: Secret
metadata: {name: password}
stringData: {password: written under kubeadm}
---
apiVersion: v1
kind: Pod
metadata: {name: survivor, labels: {app: survivor}}
spec:
  nodeName: worker
  containers: [{name: probe, image: "` + probeImage + `", command: [sh, -c, "/probe whoami && exec /probe"]}]
---
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingAdmissionPolicy
metadata: {name: hold-the-load}
spec:
  reinvocationPolicy: Never
  matchConstraints:
    objectSelector: {matchExpressions: [{key: load, operator: Exists}]}
    resourceRules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods]}]
  mutations:
    - patchType: ApplyConfiguration
      applyConfiguration:
        expression: >-
          Object{spec: Object.spec{
            volumes: [Object.spec.volumes{name: "absent", configMap: Object.spec.volumes.configMap{name: "absent"}}],
            containers: [Object.spec.containers{name: "app", volumeMounts: [Object.spec.containers.volumeMounts{name: "absent", mountPath: "/absent"}]}]}}
---
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingAdmissionPolicyBinding
metadata: {name: hold-the-load}
spec: {policyName: hold-the-load}
`

// changing are the resources whose objects come and go by themselves.
var changing = []string{
	"events", "events.events.k8s.io", "leases.coordination.k8s.io", "certificatesigningrequests.certificates.k8s.io", "componentstatuses",
}

// migration is a cluster that kubeadm made, with a worker, and with master installed as its package does it.
type migration struct {
	*hosts.Cluster
	worker *hosts.Host

	// These record the cluster as it was under kubeadm.
	objects     map[string]string
	containerID string
	// tokenClient has a service account's token.
	tokenClient kubernetes.Interface

	ledger     harness.Ledger
	stopLedger func()
	load       *harness.Load
	// audited is the time up to which the audit log has been checked.
	audited time.Time
}

func newMigration(t *testing.T) *migration {
	m := &migration{Cluster: hosts.NewKubeadmCluster(t, migrationSettings, migrationFiles)}
	publishProbe(t, m.Cluster)
	m.Control.InstallMaster(t, "")
	m.Control.Copy(t, hosts.MasterConfig, filepath.Join(harness.Root(), "deploy", "master.yaml"))

	m.worker = m.Boot(t, "worker")
	m.worker.InstallKubeadm(t)
	m.worker.Shell(t, m.Control.Run(t, "kubeadm", "token", "create", "--print-join-command"))
	m.ConnectPods(t, m.worker)
	m.Control.Write(t, "/root/objects.yaml", migrationObjects)
	m.kubectl(t, "apply", "-f", "/root/objects.yaml")
	m.containerID = harness.AwaitPods(t, m.Client, "survivor", 1)[0].Status.ContainerStatuses[0].ContainerID

	account := rest.AnonymousClientConfig(m.Control.ClientConfig(t, hosts.KubeadmAdmin))
	account.BearerToken = strings.TrimSpace(m.kubectl(t, "create", "token", "default", "--duration=2h"))
	m.tokenClient = kubernetes.NewForConfigOrDie(account)
	m.objects = m.listObjects(t)
	return m
}

// kubectl runs the stock kubectl with kubeadm's own kubeconfig, and so works whatever runs the cluster.
func (m *migration) kubectl(t *testing.T, args ...string) string {
	t.Helper()
	return m.Control.Run(t, append([]string{"kubectl", "--kubeconfig", hosts.KubeadmAdmin}, args...)...)
}

// follow runs on master's host the shell scripts under a heading of docs/migration.md, up
// to the next heading, and returns their output.
func (m *migration) follow(t *testing.T, heading string) (output string) {
	t.Helper()
	page, err := os.ReadFile(filepath.Join(harness.Root(), "docs", "migration.md"))
	harness.Must(t, err)
	_, rest, _ := strings.Cut(string(page), "# "+heading+"\n")
	section, _, _ := strings.Cut(rest, "\n##")
	scripts := regexp.MustCompile("(?s)```sh\n(.*?)```").FindAllStringSubmatch(section, -1)
	if len(scripts) == 0 {
		t.Fatalf("the manual has no commands under %q", heading)
	}
	for _, script := range scripts {
		began := time.Now()
		output += m.Control.Shell(t, script[1])
		t.Logf("%s for:\n%s", time.Since(began).Round(100*time.Millisecond), script[1])
	}
	return output
}

// startLoad keeps writing, and keeps the controllers and the scheduler at work, until finishLoad.
func (m *migration) startLoad(t *testing.T) {
	slow := m.Control.ClientConfig(t, hosts.KubeadmAdmin)
	slow.QPS, slow.Burst = 10, 1
	m.audited = time.Now()
	m.stopLedger = m.ledger.Load(t, kubernetes.NewForConfigOrDie(slow))
	m.load = harness.StartLightLoad(t, m.Client)
	m.ledger.AwaitMore(t)
	m.load.AwaitProgress()
}

// finishLoad requires all that was acknowledged. Requests fail while no control plane runs.
func (m *migration) finishLoad(t *testing.T) {
	m.stopLedger()
	m.ledger.Check(t, m.Client)
	_ = m.load.Finish()
}

// requireInvariants checks all that must hold after each step under load.
func (m *migration) requireInvariants(t *testing.T) {
	t.Helper()
	m.requireSameCluster(t)
	m.ledger.AwaitMore(t)
	m.ledger.Check(t, m.Client)
	m.load.AwaitProgress()
	m.requireNoDuels(t)
}

// requireSameCluster checks that kubeadm's objects, credentials and container are as they were.
func (m *migration) requireSameCluster(t *testing.T) {
	t.Helper()
	const account = "system:serviceaccount:default:default"
	harness.Eventually(t, "the old token to be accepted", func() error {
		review, err := m.tokenClient.AuthenticationV1().SelfSubjectReviews().Create(t.Context(), &authenticationv1.SelfSubjectReview{}, metav1.CreateOptions{})
		return harness.Unless(err == nil && review.Status.UserInfo.Username == account, "%+v (%v)", review, err)
	})
	// This goes from the API server to the kubelet, and from the pod through the Service back to the API server.
	harness.Eventually(t, "the old container to call the API", func() error {
		result := m.Control.Try(t, "kubectl", "--kubeconfig", hosts.KubeadmAdmin, "exec", "survivor", "--", "/probe", "whoami")
		return harness.Unless(strings.Contains(result.Stdout, account), "%+v", result)
	})
	if status := harness.AwaitPods(t, m.Client, "survivor", 1)[0].Status.ContainerStatuses[0]; status.ContainerID != m.containerID || status.RestartCount > 0 {
		t.Errorf("the container was %s, and is now %+v", m.containerID, status)
	}
	// The pod's status could be stale, so the worker's runtime is asked too.
	harness.Contains(t, m.worker.Run(t, "ctr", "--namespace", "k8s.io", "tasks", "list", "--quiet"), strings.TrimPrefix(m.containerID, "containerd://"))

	now := m.listObjects(t)
	for name, before := range m.objects {
		if now[name] != before {
			t.Errorf("%s was\n%s\nand is now\n%s", name, before, now[name])
		}
	}
}

// listObjects returns, by name, every lasting object without its status and its bookkeeping.
func (m *migration) listObjects(t *testing.T) map[string]string {
	t.Helper()
	resources := slices.DeleteFunc(strings.Fields(m.kubectl(t, "api-resources", "--verbs=list", "-o", "name")), func(name string) bool {
		return slices.Contains(changing, name)
	})
	var list unstructured.UnstructuredList
	harness.Must(t, list.UnmarshalJSON([]byte(m.kubectl(t, "get", strings.Join(resources, ","), "-A", "-o", "json", "-l", "!ledger"))))
	objects := map[string]string{}
	for _, object := range list.Items {
		if _, isMirror := object.GetAnnotations()[corev1.MirrorPodAnnotationKey]; isMirror {
			continue
		}
		delete(object.Object, "status")
		object.SetResourceVersion("")
		object.SetGeneration(0)
		// A node's taints follow its conditions.
		unstructured.RemoveNestedField(object.Object, "spec", "taints")
		// cluster-info has a signature for each token.
		if data, ok := object.Object["data"].(map[string]any); ok {
			maps.DeleteFunc(data, func(key string, _ any) bool { return strings.HasPrefix(key, "jws-") })
		}
		text, err := json.Marshal(object.Object)
		harness.Must(t, err)
		objects[fmt.Sprintf("%s %s/%s", object.GetKind(), object.GetNamespace(), object.GetName())] = string(text)
	}
	if objects["Secret default/password"] == "" {
		t.Fatalf("the Secret is not among the %d objects", len(objects))
	}
	return objects
}

// requireNoDuels checks the writes since its last call. The log cannot tell two runs of a
// stock program apart, so call it at least once between them.
func (m *migration) requireNoDuels(t *testing.T) {
	t.Helper()
	from := m.audited
	m.audited = time.Now()
	// A split API server has a log of its own. The last line of each may be unfinished.
	logs := m.Control.Shell(t, "for log in "+migrationAuditLog+` /var/lib/*/apiserver/audit.log; do [ ! -e "$log" ] || sed '$d' "$log"; done`)
	writes := slices.DeleteFunc(harness.ParseAuditLog(t, []byte(logs)), func(write harness.Write) bool {
		return write.Completed.Before(from)
	})
	if !slices.ContainsFunc(writes, func(write harness.Write) bool { return write.Resource == "pods/binding" }) {
		t.Errorf("none of the %d new writes in the audit log is a scheduler's", len(writes))
	}
	duels := harness.Duels(writes)
	for _, duel := range duels[:min(len(duels), 10)] {
		t.Error(duel)
	}
}
