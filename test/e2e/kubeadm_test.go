package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/master/master/test/harness"
)

// test/system runs the real kubeadm. This test covers what is published, and when.
func TestWhatKubeadmReads(t *testing.T) {
	t.Parallel()
	m := harness.New(t)
	m.StartReady("--builtin-addons", "coredns", "--config", m.Write("master.yaml", ""))
	anonymous := kubernetes.NewForConfigOrDie(rest.AnonymousClientConfig(harness.Config(t, m.AdminKubeconfig())))
	discover := func() error {
		_, err := anonymous.CoreV1().ConfigMaps(metav1.NamespacePublic).Get(t.Context(), "cluster-info", metav1.GetOptions{})
		return err
	}
	awaitSettings := func(name string, parts ...string) {
		t.Helper()
		harness.Eventually(t, "the ConfigMap "+name, func() error {
			found, err := m.Client().CoreV1().ConfigMaps("").List(t.Context(), metav1.ListOptions{FieldSelector: "metadata.name=" + name})
			if err != nil {
				return err
			}
			for _, part := range parts {
				if text := found.String(); !strings.Contains(text, part) {
					return fmt.Errorf("%q is missing from %s", part, text)
				}
			}
			return nil
		})
	}
	if all := m.CLI("kubectl", "get", "configmaps", "-A"); !apierrors.IsForbidden(discover()) || strings.Contains(all, "cluster-info") {
		t.Errorf("the cluster is published before it has a token:\n%s", all)
	}

	join := strings.Fields(m.CLI("token", "create", "--print-join-command"))
	if len(join) != 7 || join[2] != harness.Loopback(m.SecurePort) || !strings.HasPrefix(join[6], "sha256:") {
		t.Fatalf("the command is %q", join)
	}
	harness.Must(t, discover())
	if _, err := anonymous.CoreV1().ConfigMaps(metav1.NamespaceSystem).Get(t.Context(), "kubeadm-config", metav1.GetOptions{}); !apierrors.IsForbidden(err) {
		t.Errorf("an anonymous read of kubeadm-config: %v", err)
	}
	awaitSettings("kubeadm-config", "kubernetesVersion: "+harness.KubernetesVersion(t), "podSubnet: 10.244.0.0/16")

	// A reload reaches all that depends on the domain and the address, and a user's own field stays.
	m.CLI("kubectl", "-n", "kube-system", "patch", "configmap", "kubelet-config", "-p", `{"data": {"kubelet": "maxPods: 250"}}`)
	m.CLI("kubectl", "-n", "kube-system", "delete", "configmap", "kubeadm-config")
	pod := rest.AnonymousClientConfig(harness.Config(t, m.AdminKubeconfig()))
	pod.BearerToken = strings.TrimSpace(m.CLI("kubectl", "-n", "kube-system", "create", "token", "namespace-controller"))
	m.Write("master.yaml", "{clusterDomain: lab.internal, endpoint: localhost}")
	m.CLI("reload")
	awaitSettings("cluster-info", "server: https://localhost:")
	awaitSettings("kubelet-config", "maxPods: 250", "clusterDomain: lab.internal", "serverTLSBootstrap: true")
	awaitSettings("kubeadm-config", "dnsDomain: lab.internal")
	awaitSettings("coredns", "kubernetes lab.internal ", "disable denial lab.internal", "max_concurrent")
	pod.ServerName = "kubernetes.default.svc.lab.internal"
	_, err := kubernetes.NewForConfigOrDie(pod).CoreV1().Namespaces().List(t.Context(), metav1.ListOptions{})
	harness.Must(t, err)
	m.CLI("token", "create", "--output", m.Path("files"))
	kubeletConfig, err := os.ReadFile(filepath.Join(m.Path("files"), "kubelet.yaml"))
	harness.Must(t, err)
	harness.Contains(t, string(kubeletConfig), "clusterDomain: lab.internal")

	// No command is printed that could not work, and its token is not left behind.
	tokens := m.CLI("token", "list")
	m.CLI("kubectl", "-n", "kube-system", "patch", "configmap", "kubelet-config", "-p", `{"data": {"kubelet": "maxPods: ["}}`)
	expectExit(t, m.Try("token", "create", "--print-join-command"), 1, "kube-system/kubelet-config", "delete the ConfigMap")
	// A kubelet needs no ConfigMap, so it can still get a token.
	plain := m.Try("token", "create")
	expectExit(t, plain, 0, "`kubeadm join` may not work")
	m.CLI("token", "delete", plain.Stdout)
	m.CLI("kubectl", "-n", "kube-system", "delete", "configmap", "kubelet-config")
	m.Write("master.yaml", "apiserver: {args: {anonymous-auth: false}}")
	m.CLI("reload")
	expectExit(t, m.Try("token", "create", "--print-join-command"), 1, "refuses anonymous requests", "--discovery-file")
	if now := m.CLI("token", "list"); now != tokens {
		t.Errorf("the tokens were\n%sand are\n%s", tokens, now)
	}

	// Without a token, anonymous callers see nothing again, and nodes can still upgrade.
	for _, row := range strings.Split(strings.TrimSpace(tokens), "\n")[1:] {
		m.CLI("token", "delete", strings.Fields(row)[0])
	}
	mayRead := func(user, group, namespace, name string) bool {
		return m.Try("kubectl", "auth", "can-i", "get", "configmaps/"+name, "-n", namespace, "--as", user, "--as-group", group).Code == 0
	}
	harness.Eventually(t, "cluster-info to be withdrawn", func() error {
		return harness.Unless(!mayRead("system:anonymous", "system:unauthenticated", "kube-public", "cluster-info"), "anonymous callers may read it")
	})
	m.CLI("kubectl", "-n", "kube-system", "delete", "rolebinding", "master:nodes:read-settings")
	m.Write("master.yaml", "apiserver: {args: {anonymous-auth: false}}\nendpoint: localhost")
	m.CLI("reload")
	harness.Eventually(t, "the deleted binding to return", func() error {
		return harness.Unless(mayRead("system:node:worker", "system:nodes", "kube-system", "kubelet-config"), "a node may not read its configuration")
	})

	for _, domain := range []string{"Lab.Internal", "lab.internal.", "10.0.0.1", `"a b"`} {
		expectExit(t, m.Try("config", "validate", "--config", m.Write("bad.yaml", "clusterDomain: "+domain)), 2, "clusterDomain: want a DNS name")
	}
}
