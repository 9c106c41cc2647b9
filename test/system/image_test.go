//go:build system

package system

import (
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	certutil "k8s.io/client-go/util/cert"

	"github.com/master/master/test/harness"
	"github.com/master/master/test/hosts"
)

// containersConf lends the host's libraries to the test's binary, which is not static. The
// limits of a test host are those of the machine, and cannot be raised.
const containersConf = `[containers]
volumes = ["/lib:/lib:ro", "/lib64:/lib64:ro"]
default_ulimits = []
[engine]
runtime = "runc"
`

// TestContainerImage follows docs/install.md with podman and runc.
func TestContainerImage(t *testing.T) {
	t.Parallel()
	dist, h := packages(t), hosts.NewNetwork(t).Boot(t, "containers")
	h.Write(t, "/etc/containers/containers.conf", containersConf)
	for _, file := range []string{"Containerfile", ".dockerignore"} {
		h.Copy(t, "/root/"+file, filepath.Join(harness.Root(), file))
	}
	for _, file := range []string{"image-root.tar", "linux-" + runtime.GOARCH + "/master"} {
		h.Copy(t, "/root/dist/"+file, filepath.Join(dist, file))
	}
	t.Cleanup(func() {
		if t.Failed() {
			log, _ := h.Command("podman", "logs", "master").CombinedOutput()
			t.Logf("the container's log:\n%s", log)
		}
	})
	steps := readManual(t, "install.md").blocks(t, "The container image", "sh")
	build, run, use := steps[0], steps[1], steps[2]
	const kubectl = "dist/linux-*/master kubectl --kubeconfig admin.kubeconfig "

	h.Shell(t, "cd; "+build+run+use+kubectl+"create configmap kept")
	harness.Contains(t, h.Run(t, "podman", "inspect", "--format={{.OCIRuntime}}", "master"), "runc")
	harness.Contains(t, h.Shell(t, `ps -o uid= -p "$(podman inspect --format={{.State.Pid}} master)"`), "65532")
	// This command needs a temporary directory.
	h.Run(t, "podman", "exec", "master", "master", "config", "validate")

	roots, err := certutil.ParseCertsPEM([]byte(h.Shell(t, "podman cp master:/etc/ssl/certs/ca-certificates.crt - | tar -xO")))
	harness.Must(t, err)
	var names []string
	for _, root := range roots {
		names = append(names, root.Subject.CommonName)
	}
	if !slices.Contains(names, "ISRG Root X1") {
		t.Errorf("the image cannot verify Let's Encrypt's certificates; its roots are %q", names)
	}

	if code := h.Shell(t, "podman stop --time 100 master >/dev/null; podman inspect --format={{.State.ExitCode}} master; podman rm master >/dev/null"); code != "0\n" {
		t.Errorf("the container ended with %s", code)
	}
	h.Shell(t, "cd; "+strings.Replace(run, " -d ", " -d --read-only --cap-drop all ", 1)+use+kubectl+"get configmap kept")
}
