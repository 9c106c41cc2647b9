#!/bin/sh
# The Debian package's postinst, prerm and postrm. None of them touches a cluster's data.
#
# A new installation is neither enabled nor started. The first start creates a cluster, and the
# operator may first want to supply a CA, or to adopt, join or restore one.
set -e

systemd_runs() { [ -z "${DPKG_ROOT:-}" ] && [ -d /run/systemd/system ]; }

# Prints the services that run `/usr/bin/master start`, in the order in which they are upgraded:
# what holds the data comes first, and no component before its API server.
services() {
	systemctl show --all --property=Id,ExecStart '*.service' | awk -v RS= '
		/ExecStart=[{] path=(\/usr)?\/bin\/master ; argv\[\]=[^ ]+ start / {
			for (i = 1; i <= NF; i++) if ($i ~ /^Id=/) name = substr($i, 4)
			rank = name == "master-etcd.service" ? 1 : name == "master.service" ? 2 : name == "master-apiserver.service" ? 3 : 4
			print rank, name
		}' | sort | cut -d ' ' -f 2
}

main_pid() { systemctl show --value --property=MainPID "$1"; }

fail() {
	echo "master: $1" >&2
	echo "master: Correct that, and run 'dpkg --configure master' to finish the upgrade." >&2
	exit 1
}

# A working process must not be replaced by one that refuses its arguments or its data.
check_configuration() {
	for service in $(services); do
		pid=$(main_pid "$service")
		[ "$pid" != 0 ] || continue
		tail -z -n +3 "/proc/$pid/cmdline" | xargs -0 /usr/bin/master config validate >/dev/null ||
			fail "The new version would not start as $service, so nothing was restarted."
	done
}

# systemd keeps the API server's socket open across a restart, and would close it at a stop.
restart_services() {
	for service in $(services); do
		[ "$(main_pid "$service")" != 0 ] || continue
		# The services have no start timeout, because a master may be waiting for the others.
		timeout --foreground 300 deb-systemd-invoke try-restart "$service" ||
			fail "$service is not ready after its restart; see 'journalctl -u $service'."
	done
}

case "$DPKG_MAINTSCRIPT_NAME $1" in
"postinst configure")
	# This records which links a purge must remove.
	deb-systemd-helper update-state master.service >/dev/null || true
	if systemd_runs; then
		systemctl daemon-reload || true
		check_configuration
		restart_services
	fi
	;;
"prerm remove")
	if systemd_runs; then
		# In reverse, so that each component can still release its Lease.
		for service in $(services | tac); do
			deb-systemd-invoke stop "$service" || true
		done
	fi
	;;
"postrm remove")
	if systemd_runs; then
		systemctl daemon-reload || true
	fi
	;;
"postrm purge")
	if command -v deb-systemd-helper >/dev/null; then
		deb-systemd-helper purge master.service >/dev/null || true
	fi
	# Split units stay enabled if the operator has put a program of their own in the package's place.
	if systemd_runs && [ ! -e /usr/bin/master ]; then
		for service in $(services); do
			systemctl disable "$service" || true
		done
		systemctl daemon-reload || true
	fi
	;;
esac
