//go:build system

package system

import (
	"strings"
	"testing"

	"github.com/master/master/test/harness"
)

// splitPieceByPiece leaves the master with no component of its own.
func (m *migration) splitPieceByPiece(t *testing.T) {
	m.follow(t, "From master to the stock programs")
	m.follow(t, "Piece by piece")
	m.requireInvariants(t)
	m.requireOwnUsers(t, "master-scheduler", "master-controllers", "master-etcd", "master-apiserver")

	// The controllers' unit has a CA's key, which the scheduler's user must not be able to read.
	key := strings.Fields(m.Control.Shell(t, "ls /var/lib/master-units/controllers/*.key"))[0]
	if result := m.Control.Try(t, "setpriv", "--reuid", m.userOf(t, "master-scheduler"), "--regid", "65534", "--clear-groups", "cat", key); !strings.Contains(result.Stderr, "Permission denied") {
		t.Errorf("the scheduler's user is not refused %s: %s", key, result.Stderr)
	}
	// A unit can make links in its directory, and must not gain their targets at its next reload.
	m.Control.Shell(t, "ln -s /var/lib/master/pki/client-ca.key /var/lib/master-units/scheduler/link; systemctl reload master-scheduler")
	harness.Contains(t, m.Control.Run(t, "stat", "--format=%U", "/var/lib/master/pki/client-ca.key"), "root")
	m.Master(t, "wait", "--require-leaders")
}

func (m *migration) foldBack(t *testing.T) {
	harness.Contains(t, m.follow(t, "Folding back"), "Retired master-apiserver-", "Retired master-etcd-")
	m.requireInvariants(t)
	if left := m.Control.Shell(t, "cd /var/lib/master-units; find apiserver etcd -type f 2>/dev/null || true"); left != "apiserver/audit.log\n" {
		t.Errorf("the retired units have left:\n%s", left)
	}
}

func (m *migration) leaveMaster(t *testing.T) {
	m.Control.InstallStockPrograms(t)
	harness.Contains(t, m.follow(t, "All at once"), "With the stock programs you lose", "snapshots")
	m.Control.Shell(t, "rm /usr/bin/master; mv /var/lib/master /var/lib/master.gone")
	m.requireInvariants(t)
	units := []string{"kube-etcd", "kube-apiserver", "kube-controller-manager", "kube-scheduler"}
	m.requireOwnUsers(t, units...)

	// The programs must also start with no trace of master on the host.
	m.Control.Run(t, append([]string{"systemctl", "stop"}, units...)...)
	harness.Contains(t, m.Control.Run(t, "stat", "--format=%U", "/var/lib/control-plane/controllers"), "root")
	m.Control.Run(t, append([]string{"systemctl", "start"}, units...)...)
	m.requireInvariants(t)
}

// userOf returns the ID of the user that runs a unit.
func (m *migration) userOf(t *testing.T, unit string) string {
	t.Helper()
	return strings.TrimSpace(m.Control.Shell(t, `ps -o uid= -p "$(systemctl show --value -p MainPID `+unit+`)"`))
}

func (m *migration) requireOwnUsers(t *testing.T, units ...string) {
	t.Helper()
	taken := map[string]string{"0": "root"}
	for _, unit := range units {
		user := m.userOf(t, unit)
		if other, shared := taken[user]; shared {
			t.Errorf("%s runs as the same user as %s", unit, other)
		}
		taken[user] = unit
	}
}
