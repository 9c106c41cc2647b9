package split

import (
	"fmt"
	"io/fs"
	"os"
	"os/user"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/master/master/internal/files/systemd"
)

const (
	othersPass = 0o001
	othersRead = 0o004
)

// userSettings returns the lines that run the unit as a user of its own. systemd creates
// that user, so the unit needs no preparation on its host. The user owns the unit's
// directory only while the unit runs, because systemd may then give its ID to another service.
func (u *unit) userSettings() []string {
	if u.User == "" {
		if path := u.unreachable(); path != "" {
			u.User = currentUser()
			u.notes = append(u.notes, fmt.Sprintf("the unit runs as %s and not as a user of its own, who could not use %s. Other units of %[1]s can read its keys. "+
				"To avoid that, keep its directory, its program and its folders where any user can reach them, and split again.", u.User, path))
		}
	}
	// With the prefix +, a command runs as root and outside the sandbox. So it must follow no
	// link that the unit may have made, although the directory itself may be one.
	chown := func(setting, owner string) string {
		return strings.Replace(systemd.CommandSetting(setting, "/bin/chown", "-R", "-P", owner, u.Dir+"/."), "=", "=+", 1)
	}
	switch u.User {
	case currentUser():
		return []string{"User=" + u.User}
	case "":
		// The user's name may not resolve, so its ID is taken from a directory that systemd gives it.
		own := "--reference=/run/" + u.record.Service
		settings := []string{"DynamicUser=yes", "RuntimeDirectory=" + u.record.Service, chown("ExecStartPre", own), chown("ExecStopPost", fmt.Sprint(os.Geteuid(), ":", os.Getegid()))}
		if !u.Stock {
			settings = append(settings, chown("ExecReload", own)) // an editor may have replaced a file
		}
		return settings
	default:
		return []string{"User=" + u.User, chown("ExecStartPre", u.User)}
	}
}

func currentUser() string {
	if account, err := user.Current(); err == nil && account.Username != "" {
		return account.Username
	}
	return strconv.Itoa(os.Geteuid())
}

// unreachable returns a path on this host that the unit needs and that only some users can use, if there is one.
func (u *unit) unreachable() string {
	above := filepath.Dir(u.Dir)
	if u.All {
		above = filepath.Dir(above) // the command opens the directory that holds the units
	}
	for _, path := range append([]string{above, u.Program}, u.folders...) {
		for ; path != filepath.Dir(path); path = filepath.Dir(path) {
			// Such a user has temporary directories of its own.
			if info, err := os.Stat(path); path == "/tmp" || path == "/var/tmp" || err == nil && info.Mode()&othersPass == 0 {
				return path
			}
		}
	}
	var private string
	for _, folder := range u.folders {
		_ = filepath.WalkDir(folder, func(path string, _ fs.DirEntry, _ error) error { // the component reports what it cannot read
			if info, err := os.Stat(path); err == nil && info.Mode()&othersRead == 0 {
				private = path
				return fs.SkipAll
			}
			return nil
		})
	}
	return private
}
