package e2e

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	authorizationv1 "k8s.io/api/authorization/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	"github.com/master/master/internal/supervisor"
	"github.com/master/master/test/harness"
)

// admissionConfig writes the configuration of a cluster whose controllers have an additional Lease.
func admissionConfig(m *harness.Master, more string) string {
	return m.Write("master.yaml", fmt.Sprintf(`
simulatedNodes: {count: 1}
leaderElection: {retryPeriod: 500ms}
controllers: {args: {enable-leader-migration: true, leader-migration-config: %s}}
%s`, migrationFile(m, "job-controller"), more))
}

// labelPolicy wants a label that nothing of master's has.
const labelPolicy = `
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: owner}
spec:
  matchConstraints:
    resourceRules:
    - {apiGroups: ["*"], apiVersions: ["*"], operations: [CREATE, UPDATE], resources: [clusterrolebindings, rolebindings, leases, configmaps]}
  validations:
  - expression: has(object.metadata.labels) && 'owner' in object.metadata.labels
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: owner-everywhere}
spec: {policyName: owner, validationActions: [Deny]}
`

func TestAdmissionLocksNothingOut(t *testing.T) {
	t.Parallel()
	m := harness.New(t)
	m.StartReady("--config", admissionConfig(m, "with: [namespace-security]"))
	// These are not subtests, because a process that a subtest starts ends with it.
	t.Log("a policy engine is down")
	checkDeadPolicyEngine(t, m)
	t.Log("a policy refuses master's objects")
	checkPolicyThatRefusesOurObjects(t, m)
	t.Log("webhooks hang on Leases")
	checkHangingLeaseWebhook(t, m)
}

// ourRBAC lists the roles and bindings that a running master maintains, as kubectl's arguments.
func ourRBAC(m *harness.Master) []string {
	names := strings.Fields(m.CLI("kubectl", "-n", "kube-system", "get", "clusterroles,clusterrolebindings,roles,rolebindings", "-o", "name"))
	return slices.DeleteFunc(names, func(name string) bool { return !strings.Contains(name, "/master:") || strings.HasSuffix(name, ".unit") })
}

// awaitOurRBAC waits until the wanted objects exist, and returns ourRBAC.
func awaitOurRBAC(t *testing.T, m *harness.Master, wanted ...string) (found []string) {
	t.Helper()
	harness.Eventually(t, "master's RBAC objects", func() error {
		found = ourRBAC(m)
		return harness.Unless(!slices.ContainsFunc(wanted, func(name string) bool { return !slices.Contains(found, name) }), "there are only %v", found)
	})
	return found
}

// requireKubeletAccess asks what a kubelet asks before it serves `kubectl logs`.
func requireKubeletAccess(t *testing.T, m *harness.Master) {
	t.Helper()
	kubelet := kubernetes.NewForConfigOrDie(harness.Config(t, m.Kubeconfig("system:node:worker", "system:nodes")))
	for user, want := range map[string]bool{"system:master:kubelet-client": true, "ada": false} {
		review, err := kubelet.AuthorizationV1().SubjectAccessReviews().Create(t.Context(), &authorizationv1.SubjectAccessReview{
			Spec: authorizationv1.SubjectAccessReviewSpec{
				User: user, ResourceAttributes: &authorizationv1.ResourceAttributes{Verb: "get", Resource: "nodes", Subresource: "proxy", Name: "worker"},
			},
		}, metav1.CreateOptions{})
		harness.Must(t, err)
		if review.Status.Allowed != want {
			t.Errorf("may %s call a kubelet? %+v", user, review.Status)
		}
	}
}

// checkDeadPolicyEngine restarts master under a webhook whose pods are down, with all of
// master's RBAC objects deleted.
func checkDeadPolicyEngine(t *testing.T, m *harness.Master) {
	const kubeletBinding = "clusterrolebinding.rbac.authorization.k8s.io/master:kubelet-client"
	objects := awaitOurRBAC(t, m, kubeletBinding)
	remove := m.InstallDeadWebhook(harness.Webhook{Name: "engine.example.com", SparesKubeSystem: true})
	m.CLI(append([]string{"kubectl", "-n", "kube-system", "delete", "--wait=false"}, objects...)...)
	m.Stop()
	m.StartReady("--config", m.Path("master.yaml"))

	// The engine's own pods can come back.
	engine := harness.Deployment("engine", 1)
	engine.Namespace = metav1.NamespaceSystem
	_, err := m.Client().AppsV1().Deployments(engine.Namespace).Create(t.Context(), engine, metav1.CreateOptions{})
	harness.Must(t, err)
	harness.AwaitPods(t, m.Client(), "engine", 1)

	if slices.Contains(ourRBAC(m), kubeletBinding) {
		t.Error("master's binding bypassed the webhook")
	}
	requireKubeletAccess(t, m)
	m.AwaitProblem("the validating webhook engine.example.com: it is failing the components' writes")
	m.AwaitProblem("the RBAC objects of controllers")
	harness.Contains(t, m.CLI("status"), "connection refused", "master kubectl delete validatingwebhookconfiguration engine.example.com")
	harness.Contains(t, m.Try("split", "scheduler", "--output", m.Path("refused")).Stderr, "engine.example.com", "run `master split` again")

	remove()
	awaitOurRBAC(t, m, objects...)
	m.AwaitNoProblem("engine.example.com")
}

// checkPolicyThatRefusesOurObjects deletes master's objects under running components.
func checkPolicyThatRefusesOurObjects(t *testing.T, m *harness.Master) {
	objects, policy := ourRBAC(m), m.Write("policy.yaml", labelPolicy)
	m.CLI("kubectl", "apply", "-f", policy)
	harness.Eventually(t, "the policy to be in force", func() error {
		err := writeLease(t, m.Client(), "other")
		return harness.Unless(err != nil && strings.Contains(err.Error(), "owner-everywhere"), "a write got %v", err)
	})
	m.CLI(append([]string{"kubectl", "-n", "kube-system", "delete", "--wait=false", "configmap/master-namespace-security"}, objects...)...)
	for _, component := range []string{"namespace-security", "controllers"} {
		before := m.Status(component)
		m.CLI("restart", component)
		m.AwaitRestart(before)
	}
	harness.Deploy(t, m.Client(), "under-policy", 1)
	requireKubeletAccess(t, m)

	// The exemption covers one user on one Lease, and nothing else.
	scheduler := kubernetes.NewForConfigOrDie(harness.Config(t, filepath.Join(m.Dir, "kubeconfigs", "scheduler.kubeconfig")))
	security := kubernetes.NewForConfigOrDie(harness.Config(t, filepath.Join(m.Dir, "kubeconfigs", "namespace-security.kubeconfig")))
	_, otherObject := security.CoreV1().ConfigMaps(metav1.NamespaceSystem).Create(t.Context(),
		&corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: "master-namespace-security"}}, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
	for what, err := range map[string]error{
		"another user on the Lease":    writeLease(t, m.Client(), "kube-scheduler"),
		"the user on another Lease":    writeLease(t, scheduler, "other"),
		"the user on another resource": otherObject,
	} {
		if err == nil || !strings.Contains(err.Error(), "owner-everywhere") {
			t.Errorf("%s got %v, and not the policy's denial", what, err)
		}
	}

	// A refused mark is retried within the term.
	before := m.Status("namespace-security")
	m.CLI("kubectl", "create", "namespace", "late")
	m.AwaitProblem("the validating admission policy owner, bound by owner-everywhere")
	m.AwaitProblem("the RBAC objects of kubelet-client")

	m.CLI("kubectl", "delete", "-f", policy)
	awaitOurRBAC(t, m, objects...)
	m.AwaitNoProblem("owner-everywhere")
	harness.Eventually(t, "a UID range", func() error {
		late, err := m.Client().CoreV1().Namespaces().Get(t.Context(), "late", metav1.GetOptions{})
		return harness.Unless(err == nil && len(late.Annotations) > 0, "got %v, %v", late, err)
	})
	if after := m.Status("namespace-security"); after.Restarts != before.Restarts {
		t.Errorf("namespace-security was restarted: %+v", after)
	}
}

// writeLease creates a Lease in kube-system, in a dry run. Admission comes before the check that the name is free.
func writeLease(t *testing.T, client kubernetes.Interface, name string) error {
	lease := &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Name: name}}
	_, err := client.CoordinationV1().Leases(metav1.NamespaceSystem).Create(t.Context(), lease, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
	return err
}

// awaitRenewals waits until each Lease in kube-system has been acquired or renewed since now.
func awaitRenewals(t *testing.T, m *harness.Master, names ...string) {
	t.Helper()
	since := time.Now()
	for _, name := range names {
		harness.Eventually(t, "a renewal of "+name, func() error {
			lease, err := m.Client().CoordinationV1().Leases(metav1.NamespaceSystem).Get(t.Context(), name, metav1.GetOptions{})
			if err != nil {
				return err
			}
			return harness.Unless(lease.Spec.RenewTime != nil && lease.Spec.RenewTime.After(since), "it is %+v", lease.Spec)
		})
	}
}

// checkHangingLeaseWebhook hangs every write to a Lease that is not exempt.
func checkHangingLeaseWebhook(t *testing.T, m *harness.Master) {
	unit, dir := m.Split("namespace-security")
	removeValidating := m.InstallHangingWebhook(harness.Webhook{Name: "hanging.example.com", LeasesOnly: true, TimeoutSeconds: 30})
	removeMutating := m.InstallHangingWebhook(harness.Webhook{Name: "slow.example.com", LeasesOnly: true, Mutating: true, Ignorable: true, TimeoutSeconds: 1})

	// A component that has moved to a unit is exempt too.
	m.Stop()
	m.StartReady("--config", admissionConfig(m, ""))
	unit.Process = harness.Launch(t, harness.UnitCommand(t, filepath.Join(dir, "master-namespace-security.service")))
	unit.AwaitState("namespace-security", supervisor.Running)
	awaitRenewals(t, m, "kube-scheduler", "kube-controller-manager", "migration", "master-simulated-nodes", "master-namespace-security")
	unit.Stop()

	// The simulated nodes' Leases are not the component's own.
	m.AwaitProblem("the mutating webhook slow.example.com: it is failing the components' writes")
	removeMutating()
	m.AwaitNoProblem("slow.example.com")
	removeValidating()

	// With the exemption off, the components lose their Leases until the webhook is gone.
	before := m.Status("apiserver")
	admissionConfig(m, "apiserver: {interceptLeases: true}\nscheduler: {leaderElection: {leaseDuration: 3s, renewDeadline: 2s}}")
	reload(t, m, "Reloaded")
	m.Await("apiserver", "to run again", func(status supervisor.Status) bool { return status.Since.After(before.Since) && status.State.Ready() })
	m.AwaitState("scheduler", supervisor.Running)
	remove := m.InstallHangingWebhook(harness.Webhook{Name: "ignored.example.com", LeasesOnly: true, Ignorable: true, TimeoutSeconds: 3})
	m.Await("scheduler", "to lose its Lease", func(status supervisor.Status) bool { return status.State != supervisor.Running })
	m.AwaitProblem("the validating webhook ignored.example.com")
	remove()
	m.AwaitReady()
	m.AwaitNoProblem("example.com")
}
