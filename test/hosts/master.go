package hosts

import (
	"fmt"
	"net/http"
	"net/url"
	"path/filepath"
	"testing"

	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/master/master/test/harness"
)

// MasterConfig is the file that master's unit reads.
const MasterConfig = "/etc/master/master.yaml"

// InstallMaster puts master's program and unit where its package does, and
// does not start it. See [Host.ConfigureMaster] for the settings.
func (h *Host) InstallMaster(t testing.TB, settings string) {
	t.Helper()
	h.Copy(t, "/usr/bin/master", harness.Build(t, harness.MasterProgram))
	h.Copy(t, "/usr/lib/systemd/system/master.service", filepath.Join(harness.Root(), "deploy", "master.service"))
	h.ConfigureMaster(t, settings)
}

// ConfigureMaster writes master's configuration: the host's address as
// bindAddress, and then the settings, which are YAML.
func (h *Host) ConfigureMaster(t testing.TB, settings string) {
	t.Helper()
	h.Write(t, MasterConfig, fmt.Sprintf("apiVersion: master/v1\nkind: MasterConfig\nbindAddress: %s\n%s\n", h.Address, settings))
}

// StartMaster enables master's unit, and waits until its API server serves.
func (h *Host) StartMaster(t testing.TB) {
	t.Helper()
	h.Run(t, "systemctl", "enable", "--now", "master")
}

// Kubeconfig returns the path, on this machine, of the administrator's
// kubeconfig for the host's master. It works with [Network.Command].
func (h *Host) Kubeconfig(t testing.TB) string {
	t.Helper()
	config, err := clientcmd.Load([]byte(h.Run(t, "cat", "/var/lib/master/admin.kubeconfig")))
	harness.Must(t, err)
	for _, cluster := range config.Clusters {
		cluster.Server = "https://" + h.Address + ":6443"
	}
	path := filepath.Join(t.TempDir(), "kubeconfig")
	harness.Must(t, clientcmd.WriteToFile(*config, path))
	return path
}

// Client is the administrator's client for the host's master.
func (h *Host) Client(t testing.TB) *kubernetes.Clientset {
	t.Helper()
	config := harness.Config(t, h.Kubeconfig(t))
	config.Dial = h.network.Dial
	config.Proxy = func(*http.Request) (*url.URL, error) { return nil, nil }
	return kubernetes.NewForConfigOrDie(config)
}
