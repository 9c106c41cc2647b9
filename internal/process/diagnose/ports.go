package diagnose

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net"
	"net/netip"
	"slices"
	"strings"
	"syscall"

	"github.com/prometheus/procfs"
)

func (d *Diagnosis) checkPorts(ctx context.Context) []Finding {
	if len(d.Ports) == 0 {
		return skipped(errors.New("the configuration does not tell the ports"))
	}
	var found []Finding
	var sound []string
	for _, setting := range slices.Sorted(maps.Keys(d.Ports)) {
		address, state := d.Ports[setting], "is free"
		probe, err := new(net.ListenConfig).Listen(ctx, "tcp", address.String())
		switch {
		case err == nil:
			probe.Close()
		case errors.Is(err, syscall.EADDRINUSE):
			state = "is master's"
			if holder, foreign := d.portHolder(address); foreign {
				found = append(found, problem("Stop that program, or choose another "+setting+".", "%s, the %s, is held by %s", address, setting, holder)...)
			}
		case errors.Is(err, syscall.EADDRNOTAVAIL):
			found = append(found, problem("Set bindAddress to an address of this host, or to 0.0.0.0.", "%s, the %s, is not an address of this host", address, setting)...)
		default:
			found = append(found, skipped(fmt.Errorf("cannot try the %s: %w", setting, err))...)
		}
		sound = append(sound, address.String()+" "+state)
	}
	return orHealthy(found, "%s", strings.Join(sound, ", "))
}

// portHolder describes who listens on an address that is in use, and reports whether that is not master.
func (d *Diagnosis) portHolder(address netip.AddrPort) (holder string, foreign bool) {
	if d.pid == 0 && !d.isStopped() {
		return "", false // master runs where this process cannot see its sockets
	}
	sockets := listeningSockets(address)
	processes, _ := procfs.AllProcs() // without /proc, the holder is unknown
	holder = "a process that this user cannot see"
	for _, process := range processes {
		open, _ := process.FileDescriptorTargets() // another user's process shows none
		if !slices.ContainsFunc(open, func(target string) bool { return sockets[target] }) {
			continue
		}
		name, _ := process.Comm()
		if process.PID == d.pid {
			return "", false
		}
		holder = fmt.Sprintf("%s (process %d)", name, process.PID)
		if process.PID == 1 && name == "systemd" {
			holder += ", which keeps the port open while a service restarts; `systemctl stop master` releases master's"
		}
	}
	return holder, true
}

// listeningSockets returns the sockets that keep a listener from an address, named as in /proc/PID/fd.
func listeningSockets(address netip.AddrPort) map[string]bool {
	const listening = 10 // the kernel's TCP_LISTEN
	proc, err := procfs.NewDefaultFS()
	if err != nil {
		return nil
	}
	// A host may lack either family.
	v4, _ := proc.NetTCP()  //nolint:staticcheck // netlink is faster, but this runs once
	v6, _ := proc.NetTCP6() //nolint:staticcheck // the same
	sockets := map[string]bool{}
	for _, socket := range slices.Concat(v4, v6) {
		overlaps := address.Addr().IsUnspecified() || socket.LocalAddr.IsUnspecified() || socket.LocalAddr.Equal(address.Addr().AsSlice())
		if socket.St == listening && socket.LocalPort == uint64(address.Port()) && overlaps {
			sockets[fmt.Sprintf("socket:[%d]", socket.Inode)] = true
		}
	}
	return sockets
}
