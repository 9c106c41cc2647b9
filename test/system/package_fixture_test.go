//go:build system

package system

import (
	"errors"
	"fmt"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"testing"

	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/master/master/test/harness"
	"github.com/master/master/test/hosts"
)

// configHeader begins the configuration of a master that other hosts can reach.
const configHeader = "apiVersion: master/v1\nkind: MasterConfig\nbindAddress: 0.0.0.0\n"

// packageHost is a host that has the Debian package's file in root's home.
type packageHost struct {
	*hosts.Host
	network *hosts.Network
	// manual is docs/install.md, with the test's versions.
	manual manualPage
}

func bootForPackage(t *testing.T, network *hosts.Network, name string) packageHost {
	deb := filepath.Join(packages(t), debName("1.2.3"))
	h := packageHost{network.Boot(t, name), network, readManual(t, "install.md", "0.1.0", "1.2.3", "0.2.0", "1.2.4", "amd64", runtime.GOARCH)}
	h.Copy(t, "/root/"+filepath.Base(deb), deb)
	h.Write(t, "/etc/apt/apt.conf.d/yes", `APT::Get::Assume-Yes "true";`)
	return h
}

// sh runs a script that must succeed, in root's home.
func (h packageHost) sh(t *testing.T, script string) string {
	t.Helper()
	return h.Shell(t, "cd; "+script)
}

// fails runs a script that must exit with a code, and returns all of its output.
func (h packageHost) fails(t *testing.T, code int, script string) string {
	t.Helper()
	result := h.Try(t, "sh", "-ec", "cd; "+script)
	if result.Code != code {
		t.Errorf("%s: want exit %d: %+v", script, code, result)
	}
	return result.Stdout + result.Stderr
}

// repack makes another version of the package, after a script has edited its files. It skips
// the compression, which is slow.
func (h packageHost) repack(t *testing.T, version, edit string) {
	t.Helper()
	h.sh(t, fmt.Sprintf(`dpkg-deb --raw-extract %s unpacked; cd unpacked
sed -i 's/^Version: .*/Version: %s/' DEBIAN/control; rm DEBIAN/md5sums
%s
cd ..; dpkg-deb -Znone --build unpacked %s; rm -r unpacked`, debName("1.2.3"), version, edit, debName(version)))
}

func (h packageHost) requireState(t *testing.T, unit, active, enabled string) {
	t.Helper()
	harness.Contains(t, h.Run(t, "systemctl", "show", "--property=ActiveState,UnitFileState", unit), "ActiveState="+active+"\n", "UnitFileState="+enabled+"\n")
}

func (h packageHost) requireNoProcess(t *testing.T) {
	t.Helper()
	h.fails(t, 1, "pgrep --list-full --exact master")
}

// requirePurged checks that only the cluster's data is left.
func (h packageHost) requirePurged(t *testing.T) {
	t.Helper()
	h.requireNoProcess(t)
	if left := h.sh(t, `find /etc/systemd/system/*.wants /var/lib/systemd/deb-systemd-helper-enabled /usr/bin /usr/share/doc -name 'master*'
find /etc -path `+hosts.MasterConfig); left != "" {
		t.Errorf("the purge has left:\n%s", left)
	}
	h.sh(t, "cd /var/lib/master; test -s etcd/member/snap/db; test -s pki/client-ca.key")
}

// requireRestarts checks which of the tests' services a change starts, and in which order.
// Each must then run the binary that is installed.
func (h packageHost) requireRestarts(t *testing.T, want string, change func()) {
	t.Helper()
	started := func() []string {
		return strings.Fields(h.sh(t, `journalctl --sync
journalctl --output=cat --output-fields=UNIT JOB_RESULT=done JOB_TYPE=start | sed -nE 's/^(master.*|bystander)\.service$/\1/p'`))
	}
	before := len(started())
	change()
	if got := strings.Join(started()[before:], " "); before == 0 || got != want {
		t.Errorf("after %d earlier starts, systemd started %q; want %q", before, got, want)
	}
	for unit := range strings.FieldsSeq(want) {
		h.sh(t, `test "/proc/$(systemctl show --value --property=MainPID `+unit+`)/exe" -ef /usr/bin/master`)
	}
}

// awaitHealthy waits until `master diagnose` finds no problem with a data directory's master.
func (h packageHost) awaitHealthy(t *testing.T, dir string) {
	t.Helper()
	harness.Eventually(t, "no problem in "+dir, func() error {
		result := h.Try(t, "master", "diagnose", "--data-dir", dir)
		return harness.Unless(result.Code == 0, "%s%s", result.Stdout, result.Stderr)
	})
}

// callDuring calls the API server from outside the host during a change.
func (h packageHost) callDuring(t *testing.T, change func()) harness.Calls {
	t.Helper()
	config := h.ClientConfig(t, "/var/lib/master/admin.kubeconfig")
	config.Host = "https://" + h.Address + ":6443"
	calls := harness.CallDuring(t, config, change)
	t.Logf("the longest wait of %d requests was %s", calls.Answered, calls.LongestWait)
	return calls
}

// requireUnnoticed checks that a change fails no request from outside the host, and never takes
// the master out of the kubernetes Service.
func (h packageHost) requireUnnoticed(t *testing.T, change func()) {
	t.Helper()
	endpoints := func() *discoveryv1.EndpointSlice {
		slice, err := h.Client(t).DiscoveryV1().EndpointSlices(metav1.NamespaceDefault).Get(t.Context(), "kubernetes", metav1.GetOptions{})
		harness.Must(t, err)
		if len(slice.Endpoints) != 1 || !slices.Equal(slice.Endpoints[0].Addresses, []string{h.Address}) {
			t.Fatalf("the kubernetes Service leads to %v, and not to %s", slice.Endpoints, h.Address)
		}
		return slice
	}
	before := endpoints()
	calls := h.callDuring(t, change)
	if len(calls.Failures) > 0 {
		t.Errorf("%d requests failed, and %d were answered:\n%v", len(calls.Failures), calls.Answered, errors.Join(calls.Failures...))
	}
	// An address that had been removed and put back would have a new version.
	if after := endpoints(); after.ResourceVersion != before.ResourceVersion {
		t.Errorf("the kubernetes Service's endpoints were rewritten:\n%v\n%v", before, after)
	}
}

// refusal returns an error unless the API server's port refuses a connection now.
func (h packageHost) refusal(t *testing.T) error {
	connection, err := h.network.Dial(t.Context(), "tcp", h.Address+":6443")
	if err == nil {
		connection.Close()
	}
	return harness.Unless(errors.Is(err, syscall.ECONNREFUSED), "a connection is not refused; its error is %v", err)
}
