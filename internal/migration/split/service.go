package split

import (
	"os"
	"os/user"
	"slices"
	"strconv"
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

// addService runs the command as the user who owns its files.
func (u *unit) addService(command []string, settings ...string) error {
	owner := strconv.Itoa(os.Geteuid())
	if account, err := user.Current(); err == nil && account.Username != "" {
		owner = account.Username
	}
	writable, err := systemd.PathSetting("ReadWritePaths", u.Dir)
	if err != nil {
		return err
	}
	settings = append(settings, "User="+owner, writable)
	// The same user could otherwise read the master's keys.
	masterDir := string(u.spec.Dir)
	if hidden, err := systemd.PathSetting("InaccessiblePaths", "-"+masterDir); err == nil && !strings.HasPrefix(u.Dir, masterDir+"/") {
		settings = append(settings, hidden)
	} else {
		u.notes = append(u.notes, "the unit can read the master's keys, because the master's data directory contains the unit's directory, or has a path that systemd cannot accept. Move one of the directories, and split again.")
	}
	text, err := systemd.Unit{Description: "Kubernetes control plane: " + u.Component, Command: command, Service: slices.Concat(settings, hardening)}.Render()
	u.files.Add(u.service+".service", text)
	return err
}
