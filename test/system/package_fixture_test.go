//go:build system

package system

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/rest"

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

// requireNoFailedRequest calls the API server from outside the host during a change. Each
// request has a new connection, and none is retried.
func (h packageHost) requireNoFailedRequest(t *testing.T, change func()) {
	t.Helper()
	tlsConfig, err := rest.TLSConfigFor(h.ClientConfig(t, "/var/lib/master/admin.kubeconfig"))
	harness.Must(t, err)
	client := &http.Client{Timeout: harness.Timeout, Transport: &http.Transport{DialContext: h.network.Dial, TLSClientConfig: tlsConfig, DisableKeepAlives: true}}
	get := func() error {
		response, err := client.Get("https://" + h.Address + ":6443/api/v1/namespaces/default")
		if err != nil {
			return err
		}
		defer response.Body.Close()
		body, err := io.ReadAll(response.Body)
		return harness.Unless(err == nil && response.StatusCode == http.StatusOK, "%s, %v: %s", response.Status, err, body)
	}

	var (
		succeeded atomic.Int64
		failures  []error
		caller    sync.WaitGroup
	)
	awaitMore := func() {
		want := succeeded.Load() + 3
		harness.Eventually(t, "requests to succeed", func() error { return harness.Unless(succeeded.Load() >= want, "too few have") })
	}
	ctx, stop := context.WithCancel(t.Context())
	caller.Go(func() {
		wait.UntilWithContext(ctx, func(context.Context) {
			if err := get(); err != nil {
				failures = append(failures, err)
			} else {
				succeeded.Add(1)
			}
		}, 20*time.Millisecond)
	})
	defer func() {
		stop()
		if caller.Wait(); len(failures) > 0 {
			t.Errorf("%d requests failed, and %d succeeded. The first and the last failure:\n%v\n%v", len(failures), succeeded.Load(), failures[0], failures[len(failures)-1])
		}
	}()
	awaitMore()
	change()
	awaitMore()
}
