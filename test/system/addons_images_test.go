//go:build system

package system

import (
	"testing"

	"github.com/master/master/test/hosts"
)

// addonImages returns the images of the built-in add-ons, with the real programs at the
// paths that the published images have.
func addonImages(t *testing.T) []hosts.Image {
	flannel := hosts.Program{Package: "github.com/flannel-io/flannel", Module: "github.com/flannel-io/flannel@v0.27.4"}
	metrics := hosts.Program{Package: "github.com/master/master/test/system/testdata/metrics-server", Module: "sigs.k8s.io/metrics-server@v0.8.1"}
	provisioner := hosts.Program{Package: "github.com/rancher/local-path-provisioner", Module: "github.com/rancher/local-path-provisioner@v0.0.37"}
	// In the published images these commands are BusyBox's.
	busybox := map[string]string{}
	for _, command := range []string{"sh", "cp", "ln", "pidof", "chmod", "mkdir", "rm"} {
		busybox["/usr/local/bin/"+command] = "/bin/busybox"
	}
	return []hosts.Image{
		hosts.CoreDNSImage(t),
		{Name: "ghcr.io/flannel-io/flannel:v0.27.4", Files: map[string]string{"/opt/bin/flanneld": flannel.Build(t)}, Links: busybox},
		{Name: "ghcr.io/flannel-io/flannel-cni-plugin:v1.8.0-flannel1", Files: map[string]string{"/flannel": "testdata/flannel-cni.sh"}, Links: busybox},
		{
			Name:  "registry.k8s.io/metrics-server/metrics-server:v0.8.1",
			Files: map[string]string{"/metrics-server": metrics.Build(t)}, Entrypoint: []string{"/metrics-server"},
		},
		{Name: "docker.io/rancher/local-path-provisioner:v0.0.37", Files: map[string]string{"/usr/bin/local-path-provisioner": provisioner.Build(t)}},
		{Name: "docker.io/library/busybox:1.37.0", Links: busybox},
	}
}
