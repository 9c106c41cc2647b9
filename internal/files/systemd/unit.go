// Package systemd writes systemd units, and reads the sandbox of one that is installed.
package systemd

import (
	"fmt"
	"regexp"
	"strings"
	"unicode"
	"unicode/utf8"
)

// Unit is a service that is started at boot and restarted whenever it ends.
type Unit struct {
	Description string
	// After names the units to start first, in addition to network-online.target.
	After []string
	// Command is the program and its arguments, unquoted.
	Command []string
	// NeedsProgram makes a start fail once if the program is missing, and not every second for ever.
	NeedsProgram bool
	// Service holds further lines of the [Service] section. Use PathSetting for a line that
	// contains a user's path.
	Service []string
}

// Render returns the unit file.
func (u Unit) Render() ([]byte, error) {
	if program := u.Command[0]; strings.ContainsAny(program, `"'\$`) || strings.ContainsFunc(program, unicode.IsControl) {
		return nil, fmt.Errorf("systemd cannot run a program at %q; move it to a path without quotes, backslashes or dollar signs", program)
	}
	after := strings.Join(append([]string{"network-online.target"}, u.After...), " ")
	lines := []string{
		"[Unit]",
		"Description=" + escape(u.Description),
		"Wants=" + after,
		"After=" + after,
		"StartLimitIntervalSec=0",
	}
	if u.NeedsProgram {
		lines = append(lines, "AssertFileIsExecutable="+strings.ReplaceAll(u.Command[0], "%", "%%"))
	}
	lines = append(lines, "", "[Service]", CommandSetting("ExecStart", u.Command...), "Restart=always", "RestartSec=1")
	lines = append(lines, u.Service...)
	return []byte(strings.Join(append(lines, "", "[Install]", "WantedBy=multi-user.target", ""), "\n")), nil
}

// CommandSetting returns a line such as ExecReload=, for a program and its unquoted arguments.
func CommandSetting(name string, command ...string) string {
	words := make([]string, len(command))
	for i, word := range command {
		// Only command lines expand variables.
		words[i] = quote(strings.ReplaceAll(word, "$", "$$"))
	}
	return name + "=" + strings.Join(words, " ")
}

// EnvironmentSetting returns the line that sets a variable for the unit's commands.
func EnvironmentSetting(name, value string) string { return "Environment=" + quote(name+"="+value) }

var plainWord = regexp.MustCompile(`^[A-Za-z0-9_@+=:,./*-]+$`)

// PathSetting returns a line such as ReadWritePaths=PATH. Such settings do not support
// C-style escapes; a backslash only quotes the next character.
func PathSetting(name, path string) (string, error) {
	if strings.ContainsFunc(path, unicode.IsControl) || !utf8.ValidString(path) {
		return "", fmt.Errorf("a systemd unit cannot name the path %q; use one without control characters", path)
	}
	if !plainWord.MatchString(path) {
		path = `"` + strings.NewReplacer(`"`, `\"`, `\`, `\\`, "%", "%%").Replace(path) + `"`
	}
	return name + "=" + path, nil
}

// quote makes text one word of a command line.
func quote(text string) string {
	if plainWord.MatchString(text) {
		return text
	}
	return `"` + escape(text) + `"`
}

func escape(text string) string {
	var escaped strings.Builder
	for _, b := range []byte(text) {
		switch {
		case b == '%':
			escaped.WriteString("%%")
		case b == '"' || b == '\\' || b < ' ' || b > '~':
			fmt.Fprintf(&escaped, `\x%02x`, b)
		default:
			escaped.WriteByte(b)
		}
	}
	return escaped.String()
}
