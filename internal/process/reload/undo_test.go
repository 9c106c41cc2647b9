package reload

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestWhatAnUndoGoesBackTo(t *testing.T) {
	const settings = "apiserver: {args: {encryption-provider-config: DIR/keys, audit-policy-file: DIR/policy}}"
	for _, c := range []struct {
		name             string
		next             string
		edited           []string
		apiServed        bool
		wantKeys, policy string
		note             string
	}{
		{"no file has changed", settings, nil, true, "old", "old", ""},
		{"a file was edited", settings, []string{"policy"}, true, "old", "old", "uses the earlier content"},
		{"new keys that never served", settings, []string{"keys"}, false, "old", "old", "uses the earlier content"},
		{"new keys that served", settings, []string{"keys", "policy"}, true, "new", "old", "keeps its new encryption-provider-config"},
		{"another file of keys that served", strings.Replace(settings, "/keys", "/other", 1), []string{"other"}, true, "new", "old", "keeps its new"},
		{"a file that only code names", settings, []string{"embedded"}, true, "old", "old", "could not go back"},
	} {
		t.Run(c.name, func(t *testing.T) {
			dir, read := t.TempDir(), map[string][]byte{}
			for _, name := range []string{"keys", "policy", "embedded"} {
				writeFile(t, dir, name, "old")
				read[filepath.Join(dir, name)] = []byte("old")
			}
			u := undo{previous: resolveIn(t, dir, strings.ReplaceAll(settings, "DIR", dir)), read: read, apiServed: c.apiServed}
			u.failed = resolveIn(t, dir, strings.ReplaceAll(c.next, "DIR", dir))
			for _, name := range c.edited {
				writeFile(t, dir, name, "new")
			}
			spec, notes, err := u.spec()
			if err != nil || (len(notes) == 0) != (c.note == "") || !strings.Contains(strings.Join(notes, " "), c.note) {
				t.Fatalf("got the notes %q and %v, want %q", notes, err, c.note)
			}
			for flag, want := range map[string]string{encryptionFlag: c.wantKeys, "audit-policy-file": c.policy} {
				arg, _ := spec.Config.APIServer.Args.Last(flag)
				if content, err := os.ReadFile(arg.Value); string(content) != want {
					t.Errorf("%s holds %q (%v), want %q", arg, content, err, want)
				}
				// A relative path within the file must lead where it did.
				if _, err := os.Stat(filepath.Join(filepath.Dir(arg.Value), "embedded")); err != nil {
					t.Error(err)
				}
			}
		})
	}
}
