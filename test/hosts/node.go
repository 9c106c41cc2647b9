package hosts

import (
	"strings"
	"testing"
)

// PauseImage is the image of pods' sandboxes.
const PauseImage = "registry.k8s.io/pause:3.10.2"

// A machine may deny its root the right to lower an OOM score, and AppArmor's
// profiles and huge pages belong to the whole machine.
const containerdConfig = `version = 2
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "` + PauseImage + `"
restrict_oom_score_adj = true
disable_apparmor = true
disable_hugetlb_controller = true
cni.bin_dir = "/opt/cni/bin"
registry.mirrors."*".endpoint = ["http://` + registryAddress + `"]
[plugins."io.containerd.grpc.v1.cri".containerd.runtimes.runc]
runtime_type = "io.containerd.runc.v2"
options.SystemdCgroup = true
`

// KubeletConfigDir has the settings that a kubelet needs only because it runs
// in a test. Pass it as --config-dir.
const KubeletConfigDir = "/etc/kubelet.conf.d"

// The machine's cgroup version, swap and free disk space are not the test's to choose.
const kubeletConfig = `apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
failCgroupV1: false
failSwapOn: false
evictionHard: {nodefs.available: 0%, imagefs.available: 0%}
imageGCHighThresholdPercent: 100
`

// These two files do what those of the kubelet and kubeadm packages do.
const (
	kubeletUnit = `[Unit]
Description=Kubernetes node agent
Wants=network-online.target
After=network-online.target
StartLimitIntervalSec=0

[Service]
ExecStart=/usr/bin/kubelet
Restart=always
RestartSec=10

[Install]
WantedBy=multi-user.target
`
	kubeadmDropIn = `[Service]
EnvironmentFile=-/var/lib/kubelet/kubeadm-flags.env
EnvironmentFile=-/etc/default/kubelet
ExecStart=
ExecStart=/usr/bin/kubelet --config=/var/lib/kubelet/config.yaml \
	--bootstrap-kubeconfig=/etc/kubernetes/bootstrap-kubelet.conf --kubeconfig=/etc/kubernetes/kubelet.conf \
	$KUBELET_KUBEADM_ARGS $KUBELET_EXTRA_ARGS
`
)

// kubeadm refuses cgroup v1 unless its command line says otherwise. This wrapper
// says so, which lets a test run a command exactly as master printed it.
const kubeadmOnCgroupV1 = `#!/bin/sh
if [ "$1" = join ] || [ "$*" = "upgrade node" ]; then
	set -- "$@" --ignore-preflight-errors=SystemVerification
fi
exec /usr/bin/kubeadm "$@"
`

// InstallRuntime starts containerd, with the CNI plugins in their usual place.
func (h *Host) InstallRuntime(t testing.TB) {
	t.Helper()
	h.Write(t, "/etc/containerd/config.toml", containerdConfig)
	h.Write(t, KubeletConfigDir+"/test.conf", kubeletConfig)
	h.Write(t, "/etc/sysctl.d/kubernetes.conf", "net.ipv4.ip_forward = 1\n")
	h.Shell(t, `sysctl --load /etc/sysctl.d/kubernetes.conf
mkdir -p /opt/cni/bin /lib/modules
ln -s /usr/lib/cni/* /opt/cni/bin
systemctl enable --now containerd`)
}

// UpgradeContainerd replaces Debian's containerd, which is too old for image
// volumes, with a current one. Call it before InstallRuntime or InstallKubeadm.
func (h *Host) UpgradeContainerd(t testing.TB) {
	t.Helper()
	// This version asks for no newer dependencies than ours, and so compiles quickly.
	const module, version = "github.com/containerd/containerd/v2", "v2.3.4"
	// It needs an older k8s.io/cri-api, which the other modules here would raise.
	const drop = "k8s.io/cri-api k8s.io/cri-client k8s.io/cri-streaming k8s.io/kubelet k8s.io/dynamic-resource-allocation k8s.io/kube-scheduler k8s.io/kubernetes"
	for _, name := range []string{"containerd", "containerd-shim-runc-v2"} {
		h.Copy(t, "/usr/bin/"+name, Program{Package: module + "/cmd/" + name, Module: module + "@" + version, Drop: drop}.Build(t))
	}
}

// InstallKubeadm makes the host ready for `kubeadm join`, as Kubernetes'
// packages and a container runtime do.
func (h *Host) InstallKubeadm(t testing.TB) {
	t.Helper()
	h.InstallRuntime(t)
	for _, name := range []string{"kubelet", "kubeadm", "kubectl"} {
		h.Copy(t, "/usr/bin/"+name, Kubernetes(t, name))
	}
	if !hasCgroupV2() {
		h.put(t, "/usr/local/bin/kubeadm", strings.NewReader(kubeadmOnCgroupV1), 0o755)
	}
	h.Write(t, "/usr/lib/systemd/system/kubelet.service", kubeletUnit)
	h.Write(t, "/usr/lib/systemd/system/kubelet.service.d/10-kubeadm.conf", kubeadmDropIn)
	h.Write(t, "/etc/default/kubelet", "KUBELET_EXTRA_ARGS=--config-dir="+KubeletConfigDir+"\n")
	h.Shell(t, "mkdir -p /etc/kubernetes/manifests; systemctl enable kubelet")
}
