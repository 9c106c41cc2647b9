package systemd

import (
	"strings"
	"testing"
)

func TestUsersTextStaysOneWord(t *testing.T) {
	unit, err := Unit{
		Description: "a\n[Service]",
		Command:     []string{"/usr/bin/master", "--dir=/a b/100%/$HOME", "\"q\"\\\nExecStart=/bin/false", ";", ""},
	}.Render()
	if err != nil {
		t.Fatal(err)
	}
	for _, line := range []string{
		`Description=a\x0a[Service]`,
		`ExecStart=/usr/bin/master "--dir=/a b/100%%/$$HOME" "\x22q\x22\x5c\x0aExecStart=/bin/false" ";" ""`,
	} {
		if !strings.Contains(string(unit), "\n"+line+"\n") {
			t.Errorf("%s is missing from:\n%s", line, unit)
		}
	}
	if _, err := (Unit{Command: []string{`/it's/master`}}).Render(); err == nil {
		t.Error("a program that systemd would refuse was accepted")
	}
}

func TestPathSetting(t *testing.T) {
	if line, err := PathSetting("ReadWritePaths", `/josé/a "b\100%`); err != nil || line != `ReadWritePaths="/josé/a \"b\\100%%"` {
		t.Errorf("%s, %v", line, err)
	}
	if line, err := PathSetting("ReadWritePaths", "/a\nUser=root"); err == nil {
		t.Errorf("a newline was accepted: %s", line)
	}
}
