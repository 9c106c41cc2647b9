package split

import (
	"os"
	"os/user"
	"slices"
	"strconv"
	"strings"

	"github.com/master/master/internal/systemd"
)

// hardening leaves a unit the network and its own directory.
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
	settings = append(settings, "User="+systemd.Quote(owner), "ReadWritePaths="+systemd.Quote(u.Dir))
	// The same user could otherwise read the master's keys.
	if masterDir := string(u.plane.Dir); !strings.HasPrefix(u.Dir, masterDir+"/") {
		settings = append(settings, "InaccessiblePaths="+systemd.Quote("-"+masterDir))
	}
	text, err := systemd.Unit{Description: "Kubernetes control plane: " + u.Component, Command: command, Service: slices.Concat(settings, hardening)}.Render()
	u.files.Add(u.service+".service", text)
	return err
}
