package e2e

import (
	"crypto/sha256"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"go.etcd.io/etcd/client/pkg/v3/transport"
	clientv3 "go.etcd.io/etcd/client/v3"
	etcdsnapshot "go.etcd.io/etcd/client/v3/snapshot"
	"go.uber.org/zap"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	kubeadmapi "k8s.io/kubernetes/cmd/kubeadm/app/apis/kubeadm"
	"k8s.io/kubernetes/cmd/kubeadm/app/phases/certs"
	"k8s.io/kubernetes/cmd/kubeadm/app/phases/controlplane"
	kubeadmetcd "k8s.io/kubernetes/cmd/kubeadm/app/phases/etcd"
	"k8s.io/kubernetes/cmd/kubeadm/app/phases/kubeconfig"
	kubeadmconfig "k8s.io/kubernetes/cmd/kubeadm/app/util/config"
	"k8s.io/kubernetes/cmd/kubeadm/app/util/staticpod"

	"github.com/master/master/test/harness"
)

// kubeadmHost is a control-plane host's files, as kubeadm's own code writes them, with
// loopback ports. Its programs run as plain processes.
type kubeadmHost struct {
	t *testing.T
	// root holds all of the host's files, and dir stands for /etc/kubernetes.
	root, dir          string
	cfg                *kubeadmapi.InitConfiguration
	etcdURL, etcdPeers string
}

func kubeadmArgs(flags ...string) (args []kubeadmapi.Arg) {
	for _, flag := range flags {
		name, value, _ := strings.Cut(flag, "=")
		args = append(args, kubeadmapi.Arg{Name: name, Value: value})
	}
	return args
}

// newKubeadmHost returns a host that has no files yet. Change its cfg before write.
func newKubeadmHost(t *testing.T, name string, securePort int) *kubeadmHost {
	cfg, err := kubeadmconfig.DefaultedStaticInitConfiguration()
	harness.Must(t, err)
	h := &kubeadmHost{
		t: t, root: t.TempDir(), cfg: cfg,
		etcdURL: "https://" + harness.Loopback(harness.Port(t)), etcdPeers: "https://" + harness.Loopback(harness.Port(t)),
	}
	h.dir = filepath.Join(h.root, "etc/kubernetes")
	cfg.KubernetesVersion, cfg.CertificatesDir, cfg.NodeRegistration.Name = harness.KubernetesVersion(t), h.path("pki"), name
	cfg.LocalAPIEndpoint = kubeadmapi.APIEndpoint{AdvertiseAddress: "127.0.0.1", BindPort: int32(securePort)}
	cfg.APIServer.ExtraArgs = kubeadmArgs("bind-address=127.0.0.1", "endpoint-reconciler-type=none")
	cfg.Etcd.Local.DataDir = filepath.Join(h.root, "var/lib/etcd")
	cfg.Etcd.Local.ExtraArgs = kubeadmArgs(
		"listen-client-urls="+h.etcdURL, "advertise-client-urls="+h.etcdURL, "listen-peer-urls="+h.etcdPeers, "initial-advertise-peer-urls="+h.etcdPeers,
		"initial-cluster="+name+"="+h.etcdPeers, "listen-metrics-urls=http://"+harness.Loopback(harness.Port(t)))
	return h
}

func (h *kubeadmHost) path(name string) string { return filepath.Join(h.dir, name) }

// write writes the manifests, and whatever keys and kubeconfigs are missing.
func (h *kubeadmHost) write() {
	h.t.Helper()
	cfg := h.cfg
	harness.Must(h.t, certs.CreatePKIAssets(cfg))
	for _, name := range []string{"admin.conf", "super-admin.conf"} {
		harness.Must(h.t, kubeconfig.CreateKubeConfigFile(name, h.dir, cfg))
	}
	// kubeadm would copy the proxy variables of the machine that runs the test.
	pods := controlplane.GetStaticPodSpecs(&cfg.ClusterConfiguration, &cfg.LocalAPIEndpoint, []kubeadmapi.EnvVar{})
	pods["etcd"] = kubeadmetcd.GetEtcdPodSpec(&cfg.ClusterConfiguration, &cfg.LocalAPIEndpoint, cfg.NodeRegistration.Name, nil)
	for name, pod := range pods {
		harness.Must(h.t, staticpod.WriteStaticPodToDisk(name, h.path("manifests"), pod))
	}
}

// run starts a program with its manifest's flags and then more.
func (h *kubeadmHost) run(manifest, program string, more ...string) *harness.Process {
	h.t.Helper()
	pod, err := staticpod.ReadStaticPodFromDisk(h.path("manifests/" + manifest + ".yaml"))
	harness.Must(h.t, err)
	flags := pod.Spec.Containers[0].Command[1:]
	for _, mount := range h.cfg.APIServer.ExtraVolumes {
		for i := range flags {
			flags[i] = strings.Replace(flags[i], "="+mount.MountPath, "="+mount.HostPath, 1)
		}
	}
	return harness.Launch(h.t, exec.Command(harness.Build(h.t, program), append(flags, more...)...))
}

// runAPIServer returns once the server has written what a new cluster has.
func (h *kubeadmHost) runAPIServer() *harness.Process {
	h.t.Helper()
	server := h.run("kube-apiserver", harness.StockAPIServer)
	client := h.client()
	harness.Eventually(h.t, "the stock API server", func() error {
		server.RequireAlive()
		if err := client.RESTClient().Get().AbsPath("/readyz").Do(h.t.Context()).Error(); err != nil {
			return err
		}
		_, err := client.CoreV1().ConfigMaps(metav1.NamespaceSystem).Get(h.t.Context(), "extension-apiserver-authentication", metav1.GetOptions{})
		return err
	})
	return server
}

func (h *kubeadmHost) client() *kubernetes.Clientset {
	return kubernetes.NewForConfigOrDie(harness.Config(h.t, h.path("super-admin.conf")))
}

// saveSnapshot does what `etcdctl snapshot save` does.
func (h *kubeadmHost) saveSnapshot(file string) string {
	h.t.Helper()
	tls, err := transport.TLSInfo{
		TrustedCAFile: h.path("pki/etcd/ca.crt"), CertFile: h.path("pki/apiserver-etcd-client.crt"), KeyFile: h.path("pki/apiserver-etcd-client.key"),
	}.ClientConfig()
	harness.Must(h.t, err)
	_, err = etcdsnapshot.SaveWithVersion(h.t.Context(), zap.NewNop(), clientv3.Config{Endpoints: []string{h.etcdURL}, TLS: tls, Logger: zap.NewNop()}, file)
	harness.Must(h.t, err)
	return file
}

// digest changes with the name, the mode or the content of any of the host's files.
func (h *kubeadmHost) digest() string {
	h.t.Helper()
	hash := sha256.New()
	harness.Must(h.t, filepath.Walk(h.root, func(path string, info fs.FileInfo, err error) error {
		if err != nil || info.IsDir() {
			return err
		}
		content, err := os.ReadFile(path)
		fmt.Fprintln(hash, path, info.Mode())
		hash.Write(content)
		return err
	}))
	return fmt.Sprintf("%x", hash.Sum(nil))
}

// adoptArgs are the arguments that adopt the host into m.
func (h *kubeadmHost) adoptArgs(m *harness.Master, more ...string) []string {
	return append([]string{"adopt", h.dir, "--output", m.Path("master.yaml")}, more...)
}

func createSecret(t *testing.T, client kubernetes.Interface, name string) {
	t.Helper()
	secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: name}, StringData: map[string]string{"text": "the text of " + name}}
	_, err := client.CoreV1().Secrets(metav1.NamespaceDefault).Create(t.Context(), secret, metav1.CreateOptions{})
	harness.Must(t, err)
}

func requireSecret(t *testing.T, client kubernetes.Interface, name string) {
	t.Helper()
	secret, err := client.CoreV1().Secrets(metav1.NamespaceDefault).Get(t.Context(), name, metav1.GetOptions{})
	if err != nil || string(secret.Data["text"]) != "the text of "+name {
		t.Errorf("the Secret %s has %q (%v)", name, secret.Data, err)
	}
}
