package hosts

import (
	"fmt"
	"net/http"
	"net/url"
	"testing"

	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/master/master/test/harness"
)

// KubeadmAdmin is the kubeconfig that `kubeadm init` writes for the administrator.
const KubeadmAdmin = "/etc/kubernetes/admin.conf"

// etcdTag is the tag of the test's own etcd image, which has master's version of etcd.
const etcdTag = "3.7.0-0"

// A host has the machine's cores, memory and cgroup version. It gets no DNS, which takes long to build.
const kubeadmInit = `apiVersion: kubeadm.k8s.io/v1beta4
kind: InitConfiguration
nodeRegistration: {ignorePreflightErrors: [SystemVerification, NumCPU, Mem]}
skipPhases: [addon/coredns]
---
apiVersion: kubeadm.k8s.io/v1beta4
kind: ClusterConfiguration
kubernetesVersion: %s
networking: {podSubnet: 10.244.0.0/16}
etcd: {local: {imageTag: %s}}
%s
`

// StockPrograms returns, by name, the paths of the four programs of a stock control plane.
func StockPrograms(t testing.TB) map[string]string {
	t.Helper()
	programs := map[string]string{"etcd": Program{Package: harness.StockEtcd}.Build(t)}
	for _, name := range []string{"kube-apiserver", "kube-controller-manager", "kube-scheduler"} {
		programs[name] = Kubernetes(t, name)
	}
	return programs
}

// InstallStockPrograms puts the four programs of a stock control plane in /usr/local/bin.
func (h *Host) InstallStockPrograms(t testing.TB) {
	t.Helper()
	for name, program := range StockPrograms(t) {
		h.Copy(t, "/usr/local/bin/"+name, program)
	}
}

// NewKubeadmCluster runs `kubeadm init` on a new host, which has no master. The settings
// are added to its ClusterConfiguration, and the files are written first. The cluster's
// Client has kubeadm's own credentials.
func NewKubeadmCluster(t testing.TB, settings string, files map[string]string) *Cluster {
	t.Helper()
	c := &Cluster{Network: NewNetwork(t)}
	c.PublishNodeImages(t)
	for name, program := range StockPrograms(t) {
		tag := harness.KubernetesVersion(t)
		if name == "etcd" {
			tag = etcdTag
		}
		c.Publish(t, Image{Name: "registry.k8s.io/" + name + ":" + tag, Files: map[string]string{"/usr/local/bin/" + name: program}})
	}
	c.Control = c.Boot(t, "control")
	c.Control.InstallKubeadm(t)
	for path, content := range files {
		c.Control.Write(t, path, content)
	}
	c.Control.Write(t, "/root/kubeadm.yaml", fmt.Sprintf(kubeadmInit, harness.KubernetesVersion(t), etcdTag, settings))
	c.Control.Run(t, "kubeadm", "init", "--config", "/root/kubeadm.yaml")
	c.Client = kubernetes.NewForConfigOrDie(c.Control.ClientConfig(t, KubeadmAdmin))
	return c
}

// ClientConfig is for clients at the gateway. It reads a kubeconfig on the host that embeds its credentials.
func (h *Host) ClientConfig(t testing.TB, kubeconfig string) *rest.Config {
	t.Helper()
	config, err := clientcmd.RESTConfigFromKubeConfig([]byte(h.Run(t, "cat", kubeconfig)))
	harness.Must(t, err)
	config.QPS, config.WarningHandler, config.Dial = -1, rest.NoWarnings{}, h.network.Dial
	config.Proxy = func(*http.Request) (*url.URL, error) { return nil, nil }
	return config
}
