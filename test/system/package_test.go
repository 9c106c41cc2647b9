//go:build system

package system

import (
	"errors"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/master/master/test/harness"
	"github.com/master/master/test/hosts"
)

// TestPackage takes the Debian package through docs/install.md. The subtests share the cluster, in order.
func TestPackage(t *testing.T) {
	t.Parallel()
	network := hosts.NewNetwork(t)
	first, fresh := bootForPackage(t, network, "first"), bootForPackage(t, network, "fresh")
	for _, step := range []struct {
		name string
		run  func(*testing.T)
	}{
		{"install", first.install},
		{"the shipped examples", first.applyExamples},
		{"read-only paths", first.refuseReadOnlyPaths},
		{"the journal", first.readJournal},
		{"a path that a drop-in allows", first.allowPath},
		{"other users' files and rclone", first.backUp},
		{"split", first.split},
		{"restart", first.restart},
		{"a crash", first.crash},
		{"a restart that fails", first.restartBroken},
		{"upgrade", first.upgrade},
		{"reboot", first.reboot},
		{"stop", first.stop},
		{"remove", first.remove},
		{"purge", first.purge},
		{"restore on a fresh host", func(t *testing.T) { fresh.restore(t, first) }},
	} {
		if !t.Run(step.name, step.run) {
			return
		}
	}
}

func (h packageHost) install(t *testing.T) {
	steps := h.manual.blocks(t, "Install", "sh")
	h.sh(t, steps[0])
	h.requireState(t, "master", "inactive", "disabled")
	h.sh(t, "test ! -e /var/lib/master; cd /usr/share/doc/master/docs; ls install.md ../deploy/haproxy.cfg ../examples/access/audit-policy.yaml")
	h.breakConfiguration(t)
	h.sh(t, steps[1])
	h.requireState(t, "master", "active", "enabled")
	h.breakConfiguration(t)
}

// breakConfiguration checks that the commands find the installed file by themselves, and then mends it.
func (h packageHost) breakConfiguration(t *testing.T) {
	good := h.Run(t, "cat", hosts.MasterConfig)
	h.Write(t, hosts.MasterConfig, good+"noSuchSetting: 1\n")
	for _, command := range []string{"master config validate", "master config view"} {
		harness.Contains(t, h.fails(t, 2, command), "Reading "+hosts.MasterConfig, "noSuchSetting")
	}
	h.Write(t, hosts.MasterConfig, good)
}

// applyExamples uncomments each example in the shipped file, and runs the command that its comment names.
func (h packageHost) applyExamples(t *testing.T) {
	text := h.Run(t, "cat", hosts.MasterConfig)
	setting, command := regexp.MustCompile(`(?m)^# ( *[a-z]\w*:( |$))`), regexp.MustCompile("`(systemctl .*?)`")
	for _, example := range strings.Split(text, "\n\n")[1:] {
		text = strings.Replace(text, example, setting.ReplaceAllString(example, "$1"), 1)
		h.Write(t, hosts.MasterConfig, text)
		apply := command.FindStringSubmatch(example)
		if apply == nil {
			t.Fatalf("this example does not say how to apply it:\n%s", example)
		}
		h.sh(t, apply[1])
	}
	harness.Contains(t, h.Run(t, "cat", "/var/lib/master/last-config.yaml"), "kubernetes.example.com", "audit-log-maxage")
	_, err := h.Client(t).ServerVersion()
	harness.Must(t, err)
}

func (h packageHost) refuseReadOnlyPaths(t *testing.T) {
	h.Write(t, hosts.MasterConfig, configHeader+"snapshots: {directory: snapshots}\nreadiness: {markerFile: /usr/local/ready}\napiserver: {args: {audit-log-path: /etc/audit.log}}\n")
	for _, command := range []string{"master config validate", "master reload"} {
		harness.Contains(t, h.fails(t, 2, command), "master.yaml:4: snapshots.directory: /etc/master/snapshots is read-only",
			"readiness.markerFile: /usr/local/ready is read-only", "--audit-log-path: /etc/audit.log is read-only", "ReadWritePaths")
	}
	// No unit runs this file.
	h.sh(t, "cp /etc/master/master.yaml /etc/master/other.yaml; master config validate --config /etc/master/other.yaml; rm /etc/master/other.yaml")
}

// readJournal starts master with a setting that it warns about.
func (h packageHost) readJournal(t *testing.T) {
	const warning = "/etc/master/snapshots is read-only"
	h.Write(t, hosts.MasterConfig, configHeader+"snapshots: {directory: snapshots}\n")
	h.sh(t, "systemctl restart master; journalctl --sync")
	all, warnings := h.sh(t, "journalctl -u master --output=short-iso"), h.sh(t, "journalctl -u master -p warning")
	harness.Contains(t, all, warning, "apiserver: Running")
	if !strings.Contains(warnings, warning) || strings.Contains(warnings, "apiserver: Running") {
		t.Errorf("the journal's warnings are:\n%s", warnings)
	}
	clock := regexp.MustCompile(`\d\d:\d\d:\d\d`)
	for line := range strings.Lines(all) {
		if (strings.Contains(line, warning) || strings.Contains(line, "apiserver: Running")) && len(clock.FindAllString(line, -1)) != 1 {
			t.Errorf("want one timestamp in %q", line)
		}
	}
}

func (h packageHost) allowPath(t *testing.T) {
	h.Write(t, "/etc/systemd/system/master.service.d/override.conf", h.manual.blocks(t, "The service's sandbox", "ini")[0])
	h.Write(t, hosts.MasterConfig, configHeader+"snapshots: {directory: snapshots}\nreadiness: {snapshot: true}\n")
	h.sh(t, "mkdir /etc/master/snapshots; systemctl daemon-reload; master config validate; systemctl restart master; master wait; ls /etc/master/snapshots/*first-ready*")
}

// backUp uses the manual's settings for snapshots, with directories and a file that are private to other users.
func (h packageHost) backUp(t *testing.T) {
	h.sh(t, `useradd --create-home ada; chmod 700 /home/ada; install -d -m 700 -o backup /backup
echo '{"apiVersion": "audit.k8s.io/v1", "kind": "Policy", "rules": [{"level": "Metadata", "verbs": ["delete"]}]}' >policy.yaml
install -m 600 -o ada policy.yaml /home/ada/
rclone config create remote alias remote=/home/ada`)
	settings := configHeader + "advertiseAddress: " + h.Address + "\nwith: [simulated-nodes]\nsimulatedNodes: {count: 1}\n" +
		"apiserver: {args: {audit-policy-file: /home/ada/policy.yaml, audit-log-path: /root/audit.log}}\n"
	snapshots := readManual(t, "backup.md").blocks(t, "Scheduled snapshots", "yaml")[0]

	h.Write(t, hosts.MasterConfig, settings+strings.Replace(snapshots, "interval: 6h", "interval: 3s", 1))
	h.sh(t, "systemctl reload master")
	harness.Eventually(t, "rclone to copy a snapshot", func() error {
		return harness.Unless(h.Try(t, "sh", "-c", "ls /home/ada/backups/*.tar.gz").Code == 0, "%s", h.Try(t, "master", "status").Stdout)
	})
	h.Write(t, hosts.MasterConfig, settings+snapshots)
	h.sh(t, "systemctl reload master")
}

func (h packageHost) split(t *testing.T) {
	h.sh(t, strings.Join(readManual(t, "splitting.md", "sudo ", "").blocks(t, "Move a component out", "sh"), ""))
	harness.Deploy(t, h.Client(t), "split", 1)
	h.awaitHealthy(t, "/var/lib/master")
	h.awaitHealthy(t, "/etc/master/scheduler/data")
	// A user who lacks the rights is told so, and not that master hangs.
	harness.Contains(t, h.fails(t, 1, "setpriv --reuid ada env HOME=/home/ada master diagnose"), "this user may not ask the master")

	// No user of its own could reach this unit's directory, so it runs as root. It is left stopped.
	harness.Contains(t, h.sh(t, `master split simulated-nodes --output /home/ada/nodes
cp /home/ada/nodes/*.service /etc/systemd/system/
systemctl enable --now master-simulated-nodes
master wait --data-dir /home/ada/nodes/data --components-only
systemctl stop master-simulated-nodes`), "the unit runs as root")

	// Validation knows the narrower sandbox of a split unit.
	harness.Contains(t, h.fails(t, 2, `cd /home/ada/nodes; cp master.yaml good; trap 'mv good master.yaml' EXIT
echo 'readiness: {markerFile: /var/log/ready}' >>master.yaml; master config validate --config master.yaml`), "/var/log/ready is read-only for the unit master-simulated-nodes")
}

func (h packageHost) restart(t *testing.T) {
	h.requireRestarts(t, "master", func() {
		h.requireUnnoticed(t, func() { h.sh(t, "systemctl restart master") })
	})
}

// crash may fail the requests that master has accepted, but no later ones.
func (h packageHost) crash(t *testing.T) {
	h.requireRestarts(t, "master", func() {
		calls := h.callDuring(t, func() { h.sh(t, "systemctl kill --kill-whom=main --signal=KILL master") })
		if err := errors.Join(calls.Failures...); errors.Is(err, syscall.ECONNREFUSED) {
			t.Errorf("connections were refused:\n%v", err)
		}
		h.sh(t, "master wait")
	})
}

// restartBroken checks that systemd does not keep callers waiting for a master that cannot start.
func (h packageHost) restartBroken(t *testing.T) {
	good := h.Run(t, "cat", hosts.MasterConfig)
	h.Write(t, hosts.MasterConfig, good+"noSuchSetting: 1\n")
	h.sh(t, "systemctl restart --no-block master")
	harness.Eventually(t, "connections to be refused", func() error { return h.refusal(t) })
	harness.Eventually(t, "the cause in the journal's errors", func() error {
		logged := h.sh(t, "journalctl -u master -p err")
		return harness.Unless(strings.Contains(logged, "noSuchSetting"), "they are:\n%s", logged)
	})
	harness.Contains(t, h.fails(t, 1, "master diagnose"), hosts.MasterConfig, "noSuchSetting")
	h.Write(t, hosts.MasterConfig, good)
	h.sh(t, "master wait")
}

func (h packageHost) upgrade(t *testing.T) {
	h.repack(t, "1.2.4", "")
	// This service runs the package's program, but not as a server.
	h.sh(t, "systemd-run --unit=bystander /usr/bin/master wait --data-dir /nonexistent --timeout 1h")
	h.requireRestarts(t, "master master-scheduler", func() {
		h.requireUnnoticed(t, func() { h.sh(t, h.manual.blocks(t, "Upgrade", "sh")[0]) })
	})
	harness.Contains(t, h.sh(t, "dpkg --status master"), "Version: 1.2.4")
	harness.Deploy(t, h.Client(t), "upgraded", 1)
}

func (h packageHost) reboot(t *testing.T) {
	h.Reboot(t)
	h.sh(t, "master wait")
	harness.Deploy(t, h.Client(t), "rebooted", 1)
	h.sh(t, "master snapshot save cluster.tar.gz")
}

func (h packageHost) stop(t *testing.T) {
	h.sh(t, "systemctl stop master")
	harness.Must(t, h.refusal(t))
	harness.Contains(t, h.fails(t, 1, "master diagnose --output report.tar.gz"), "PROBLEM")
	last := strings.TrimSpace(h.sh(t, "journalctl --sync; journalctl --output=cat _SYSTEMD_UNIT=master.service | tac | grep -m1 -o 'Ready took=[^ ]*'"))
	harness.Contains(t, h.sh(t, "tar -xzOf report.tar.gz --wildcards '*log.txt'"), last, "etcd: Stopped")
	h.sh(t, "systemctl start master")
}

func (h packageHost) remove(t *testing.T) {
	h.sh(t, h.manual.blocks(t, "Uninstall", "sh")[0]+"test ! -e /usr/bin/master; test -s "+hosts.MasterConfig)
	h.requireNoProcess(t)
	// The split units are still enabled, and must not try to start for ever.
	h.fails(t, 1, "systemctl start master-scheduler")
	h.requireState(t, "master-scheduler", "inactive", "enabled")
}

func (h packageHost) purge(t *testing.T) {
	steps := h.manual.blocks(t, "Uninstall", "sh")
	h.sh(t, steps[1])
	h.requirePurged(t)
	h.sh(t, "test -s /etc/master/scheduler/unit.json; ls /backup/master/*.tar.gz")
	h.sh(t, steps[2]+"test ! -e /var/lib/master")
}

func (h packageHost) restore(t *testing.T, old packageHost) {
	h.Write(t, "/root/cluster.tar.gz", old.sh(t, "cat cluster.tar.gz"))
	steps := h.manual.blocks(t, "Restore on a fresh host", "sh")
	harness.Contains(t, h.sh(t, steps[0]), "systemctl enable --now master")
	h.sh(t, "sed -i -e 's/"+old.Address+"/"+h.Address+"/' -e '/^without:/d; /^ *- scheduler$/d' "+hosts.MasterConfig)
	h.sh(t, steps[1])
	client := h.Client(t)
	harness.AwaitPods(t, client, "rebooted", 1)
	harness.Deploy(t, client, "restored", 1)

	// A purge alone must also stop a running master.
	h.sh(t, h.manual.blocks(t, "Uninstall", "sh")[1])
	h.requirePurged(t)
}

// TestPackageConventions covers what Debian expects of a package's scripts. The steps share the host, in order.
func TestPackageConventions(t *testing.T) {
	t.Parallel()
	h := bootForPackage(t, hosts.NewNetwork(t), "debian")
	// The first packages had no scripts, and another configuration file.
	h.repack(t, "1.2.2", "rm DEBIAN/postinst DEBIAN/prerm DEBIAN/postrm; echo '# old' >>etc/master/master.yaml")
	h.repack(t, "1.2.4", "")
	h.sh(t, "dpkg --install "+debName("1.2.2"))
	const edited = configHeader + "components: [api]\n"
	h.Write(t, hosts.MasterConfig, edited)
	h.sh(t, "systemctl enable --now master")

	// An upgrade restarts nothing if the new version would refuse the configuration.
	h.Write(t, hosts.MasterConfig, edited+"noSuchSetting: 1\n")
	h.requireRestarts(t, "", func() {
		harness.Contains(t, h.fails(t, 100, h.manual.blocks(t, "Upgrade", "sh")[0]), "noSuchSetting", "nothing was restarted", "dpkg --configure master")
	})
	h.Write(t, hosts.MasterConfig, edited+"serviceCIDRs: [10.77.0.0/16]\n")
	h.requireRestarts(t, "", func() {
		harness.Contains(t, h.fails(t, 1, "dpkg --configure master"), "serviceCIDRs", "nothing was restarted")
	})
	h.Write(t, hosts.MasterConfig, edited)
	// etcd's unit is restarted first, although its name comes later.
	h.sh(t, "master split etcd --output /var/lib/master-etcd; cp /var/lib/master-etcd/*.service /etc/systemd/system/; systemctl start master-etcd")
	h.requireRestarts(t, "master-etcd master", func() { h.sh(t, "dpkg --configure master") })
	h.sh(t, "systemctl stop master-etcd")
	h.requireState(t, "master", "active", "enabled")

	reinstall := "dpkg --install " + debName("1.2.4")
	h.requireRestarts(t, "", func() {
		harness.Contains(t, h.sh(t, `printf '#!/bin/sh\nexit 101\n' >/usr/sbin/policy-rc.d; chmod +x /usr/sbin/policy-rc.d
`+reinstall+" 2>&1; rm /usr/sbin/policy-rc.d"), "policy-rc.d returned 101")
	})

	// A rollback relies on a stopped master staying stopped.
	h.sh(t, "systemctl stop master; "+reinstall)
	h.requireState(t, "master", "inactive", "enabled")

	// An empty /run is what the scripts see in a chroot, or while an image is built.
	if output := h.sh(t, "unshare --mount sh -ec 'mount -t tmpfs tmpfs /run; "+reinstall+"; dpkg --purge master' 2>&1"); strings.Contains(output, "systemd") {
		t.Errorf("the scripts call a systemd that is not running:\n%s", output)
	}
	h.requirePurged(t)
}
