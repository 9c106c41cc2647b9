package split

import (
	"slices"
	"strings"

	"github.com/master/master/internal/files/systemd"
)

// hardening restricts a unit to using the network and writing to its own directory.
var hardening = []string{
	"NoNewPrivileges=yes",
	"CapabilityBoundingSet=",
	"ProtectSystem=strict",
	"ProtectHome=read-only",
	"ProtectProc=invisible",
	"ProtectClock=yes",
	"ProtectControlGroups=yes",
	"ProtectKernelLogs=yes",
	"ProtectKernelModules=yes",
	"ProtectKernelTunables=yes",
	"PrivateDevices=yes",
	"RestrictAddressFamilies=AF_UNIX AF_INET AF_INET6 AF_NETLINK",
	"RestrictNamespaces=yes",
	"RestrictRealtime=yes",
	"RestrictSUIDSGID=yes",
	"LockPersonality=yes",
	"SystemCallArchitectures=native",
	"SystemCallFilter=@system-service",
	"UMask=0077",
}

// addService adds the unit file.
func (u *unit) addService(command []string, settings ...string) error {
	writable, err := systemd.PathSetting("ReadWritePaths", u.Dir)
	if err != nil {
		return err
	}
	settings = slices.Concat(u.userSettings(), settings, []string{writable}, hardening)
	if !u.component.HasLease() {
		settings = append(settings, "LimitNOFILE=1048576")
	}
	if u.Port != 0 && u.Port < 1024 {
		settings = append(settings, "CapabilityBoundingSet=CAP_NET_BIND_SERVICE", "AmbientCapabilities=CAP_NET_BIND_SERVICE")
	}
	// Root is chosen for files that are private to another user, which it can read only with this capability.
	if u.User == "root" {
		settings = append(settings, "CapabilityBoundingSet=CAP_DAC_READ_SEARCH")
	}
	// A unit that runs as the master's user could otherwise read the master's keys.
	masterDir := string(u.spec.Dir)
	if hidden, err := systemd.PathSetting("InaccessiblePaths", "-"+masterDir); err == nil && !strings.HasPrefix(u.Dir, masterDir+"/") {
		settings = append(settings, hidden)
	} else if u.User == currentUser() {
		u.notes = append(u.notes, "the unit can read the master's keys, because the master's data directory contains the unit's directory, or has a path that systemd cannot accept. Move one of the directories, and split again.")
	}
	text, err := systemd.Unit{Description: "Kubernetes control plane: " + u.Component, Command: command, NeedsProgram: !u.Stock, Service: settings}.Render()
	u.files.Add(u.record.Service+".service", text)
	return err
}
