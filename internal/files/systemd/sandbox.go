package systemd

import (
	"context"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"
)

// ProtectedDirs are the directories that ProtectSystem=full makes read-only.
var ProtectedDirs = []string{"/boot", "/efi", "/etc", "/usr"}

// Service is a service as systemd has loaded it, with its drop-ins.
type Service struct {
	// properties are what `systemctl show` prints.
	properties map[string]string
}

// Show asks systemd about a service. One that does not exist has no command.
func Show(ctx context.Context, name string) (Service, error) {
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	text, err := exec.CommandContext(ctx, "systemctl", "show", "--", name+".service").Output()
	return parseService(string(text)), err
}

func parseService(text string) Service {
	s := Service{properties: map[string]string{}}
	for line := range strings.Lines(text) {
		name, value, _ := strings.Cut(strings.TrimSuffix(line, "\n"), "=")
		s.properties[name] = value
	}
	return s
}

// HasArgument reports whether the service's command has a word, alone or as a flag's value.
func (s Service) HasArgument(word string) bool {
	command := s.properties["ExecStart"]
	return strings.Contains(command, " "+word+" ") || strings.Contains(command, "="+word+" ")
}

// CanWrite reports whether the service's sandbox leaves an absolute path writable. As in
// systemd, the setting for the nearest directory above the path decides.
func (s Service) CanWrite(path string) bool {
	writable := map[string]bool{}
	set := func(value bool, parent string, paths ...string) {
		for _, path := range paths {
			writable[resolve(filepath.Join(parent, strings.TrimLeft(path, "-+")))] = value
		}
	}
	switch s.properties["ProtectSystem"] {
	case "yes":
		set(false, "/", slices.DeleteFunc(slices.Clone(ProtectedDirs), func(dir string) bool { return dir == "/etc" })...)
	case "full":
		set(false, "/", ProtectedDirs...)
	case "strict":
		set(false, "/", "/")
		set(true, "/", "/dev", "/proc", "/sys")
	}
	if home := s.properties["ProtectHome"]; home != "" {
		set(home == "no", "/", "/home", "/root", "/run/user")
	}
	if s.properties["PrivateTmp"] != "no" {
		set(true, "/", "/tmp", "/var/tmp")
	}
	set(false, "/", slices.Concat(s.list("ReadOnlyPaths"), s.list("InaccessiblePaths"))...)
	for property, parent := range map[string]string{
		"ReadWritePaths": "/", "StateDirectory": "/var/lib", "LogsDirectory": "/var/log", "CacheDirectory": "/var/cache", "RuntimeDirectory": "/run",
	} {
		set(true, parent, s.list(property)...)
	}
	for _, bind := range s.list("BindPaths") {
		if parts := strings.Split(bind, ":"); len(parts) > 1 {
			set(true, "/", parts[1])
		}
	}
	for path = resolve(path); ; path = filepath.Dir(path) {
		if value, found := writable[path]; found || path == filepath.Dir(path) {
			return value || !found
		}
	}
}

var (
	listEntry = regexp.MustCompile(`"((?:[^"\\]|\\.)*)"|(\S+)`)
	escaped   = regexp.MustCompile(`\\(.)`)
)

// list splits a property into its entries, which systemctl quotes if they have unusual characters.
func (s Service) list(property string) (entries []string) {
	for _, match := range listEntry.FindAllStringSubmatch(s.properties[property], -1) {
		entries = append(entries, escaped.ReplaceAllString(match[1], "$1")+match[2])
	}
	return entries
}

// resolve follows the links in as much of a path as exists.
func resolve(path string) string {
	if resolved, err := filepath.EvalSymlinks(path); err == nil {
		return resolved
	}
	if parent := filepath.Dir(path); parent != path {
		return filepath.Join(resolve(parent), filepath.Base(path))
	}
	return path
}
