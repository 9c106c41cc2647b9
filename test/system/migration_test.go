//go:build system

package system

import (
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/master/master/test/harness"
)

// TestMigration runs the commands of docs/migration.md on a cluster that kubeadm made.
// The steps share the cluster, in order, and each begins where the last has ended.
func TestMigration(t *testing.T) {
	m := newMigration(t)
	step := func(name string, run func(t *testing.T)) {
		if !t.Run(name, run) {
			t.FailNow()
		}
	}

	// Going back loses what was written under master, so this comes before the load starts.
	step("adopt and go back", func(t *testing.T) {
		const kubeadmsFiles = `cd /etc/kubernetes; cat *.conf pki/*.* pki/etcd/* manifests*/* | sort | sha256sum`
		before := m.Control.Shell(t, kubeadmsFiles)
		m.follow(t, "Adopting a cluster")
		if after := m.Control.Shell(t, kubeadmsFiles); after != before {
			t.Error("kubeadm's files have changed")
		}
		m.follow(t, "Going back")
		m.worker.Run(t, "systemctl", "restart", "kubelet")
		m.requireSameCluster(t)
		m.Control.Run(t, "mv", "/var/lib/master", "/var/lib/master.first")
	})

	m.startLoad(t)
	step("adopt", func(t *testing.T) {
		harness.Contains(t, m.follow(t, "Adopting a cluster"), "Nothing was written", "--etcd-servers=", "systemctl enable --now master")
		m.requireInvariants(t)
		harness.Eventually(t, "the kubelet to delete the old programs' mirror pods", func() error {
			pods, err := m.Client.CoreV1().Pods(metav1.NamespaceSystem).List(t.Context(), metav1.ListOptions{LabelSelector: "tier=control-plane"})
			return harness.Unless(err == nil && len(pods.Items) == 0, "there are %d (%v)", len(pods.Items), err)
		})
		if status := m.Master(t, "status"); strings.Contains(status, "Backoff") || strings.Contains(status, "Standby") {
			t.Errorf("master does not run everything:\n%s", status)
		}
	})
	step("a node joins the adopted cluster", func(t *testing.T) {
		late := m.Boot(t, "late")
		late.InstallKubeadm(t)
		m.Join(t, late)
		m.AwaitKubectl(t, harness.KubernetesVersion(t), "get", "node", late.Name)
		late.Run(t, "systemctl", "stop", "kubelet")
		m.Kubectl(t, "delete", "node", late.Name)
		m.requireSameCluster(t)
	})
	step("split piece by piece", m.splitPieceByPiece)
	step("fold back", m.foldBack)
	step("leave master", m.leaveMaster)
	m.finishLoad(t)
}
