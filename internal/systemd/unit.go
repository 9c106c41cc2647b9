package systemd

import (
	"fmt"
	"regexp"
	"strings"
	"unicode"
)

// Unit is a service that is started at boot and restarted whenever it ends.
type Unit struct {
	Description string
	// After names the units that it wants started first, beside the network.
	After []string
	// Command is the program and its arguments, unquoted.
	Command []string
	// Service holds further lines of the [Service] section. Users' text in them
	// must have passed through Quote.
	Service []string
}

// Render returns the unit file.
func (u Unit) Render() ([]byte, error) {
	if program := u.Command[0]; strings.ContainsAny(program, `"'\$`) || strings.ContainsFunc(program, unicode.IsControl) {
		return nil, fmt.Errorf("systemd cannot run a program at %q; move it to a path without quotes, backslashes or dollar signs", program)
	}
	words := make([]string, len(u.Command))
	for i, word := range u.Command {
		// Only command lines expand variables.
		words[i] = Quote(strings.ReplaceAll(word, "$", "$$"))
	}
	after := strings.Join(append([]string{"network-online.target"}, u.After...), " ")
	lines := append([]string{
		"[Unit]",
		"Description=" + escape(u.Description),
		"Wants=" + after,
		"After=" + after,
		"StartLimitIntervalSec=0",
		"",
		"[Service]",
		"ExecStart=" + strings.Join(words, " "),
		"Restart=always",
		"RestartSec=1",
	}, u.Service...)
	return []byte(strings.Join(append(lines, "", "[Install]", "WantedBy=multi-user.target", ""), "\n")), nil
}

var plainWord = regexp.MustCompile(`^[A-Za-z0-9_@+=:,./*-]+$`)

// Quote makes text one word of a setting that takes a list of words.
func Quote(text string) string {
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
