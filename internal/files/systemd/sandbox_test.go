package systemd

import (
	"os"
	"path/filepath"
	"testing"
)

func TestCanWrite(t *testing.T) {
	link := filepath.Join(t.TempDir(), "link")
	if err := os.Symlink("/etc", link); err != nil {
		t.Fatal(err)
	}
	for properties, paths := range map[string]map[string]bool{
		"ProtectSystem=no\n":  {"/usr/local/backup": true},
		"ProtectSystem=yes\n": {"/etc/master": true, "/usr/local/backup": false},
		"ProtectSystem=full\nProtectHome=no\nReadWritePaths=-/etc/audit \"/etc/a \\\"b\"\nBindPaths=/srv:/usr/local/backup:rbind\n": {
			"/etc": false, "/etc/master/snapshots": false, link + "/new/snapshots": false, "/etc/auditor": false, "/etcetera": true,
			"/etc/audit/log": true, `/etc/a "b/log`: true, "/usr/local/backup/new": true, "/home/ada": true,
		},
		"ProtectSystem=strict\nProtectHome=read-only\nPrivateTmp=no\nReadWritePaths=/home/ada/unit\nReadOnlyPaths=/home/ada/unit/keys\nLogsDirectory=master\n": {
			"/var/log/audit.log": false, "/tmp/log": false, "/home/ada/log": false, "/home/ada/unit/keys/log": false,
			"/home/ada/unit/log": true, "/var/log/master/audit.log": true, "/dev/null": true,
		},
	} {
		for path, want := range paths {
			if got := parseService(properties).CanWrite(path); got != want {
				t.Errorf("CanWrite(%q) is %t with\n%s", path, got, properties)
			}
		}
	}
}
