package datadir

import (
	"os"
	"slices"
	"strings"
	"testing"
)

func succeed(t *testing.T, dir Dir, id string, soleDatastore bool) []string {
	t.Helper()
	lock, err := dir.Lock()
	if err != nil {
		t.Fatal(err)
	}
	defer lock.Release()
	dead, err := lock.RecordProcess(id, soleDatastore)
	if err != nil {
		t.Fatal(err)
	}
	return dead
}

func TestWhichPredecessorsAreProvablyDead(t *testing.T) {
	for name, c := range map[string]struct {
		copied, theirDatastore, ourDatastore bool
		want                                 []string
	}{
		"same directory":                    {want: []string{"first", "second"}},
		"a copy":                            {copied: true},
		"a copy with its datastore":         {copied: true, theirDatastore: true, ourDatastore: true, want: []string{"first", "second"}},
		"a copy that uses the original's":   {copied: true, theirDatastore: true},
		"a copy of one that used another's": {copied: true, ourDatastore: true},
	} {
		dir := Dir(t.TempDir())
		succeed(t, dir, "first", c.theirDatastore)
		succeed(t, dir, "second", c.theirDatastore)
		if c.copied {
			original := os.DirFS(string(dir))
			dir = Dir(t.TempDir())
			if err := os.CopyFS(string(dir), original); err != nil {
				t.Fatal(err)
			}
		}
		if got := succeed(t, dir, "third", c.ourDatastore); !slices.Equal(got, c.want) {
			t.Errorf("%s: %v", name, got)
		}
	}
}

func TestUnreadableMetadataIsRefused(t *testing.T) {
	for content, want := range map[string]string{`{"format": 99}`: "newer master", `{"form`: "damaged", `{}`: "damaged"} {
		dir := Dir(t.TempDir())
		if err := os.WriteFile(dir.MetadataFile(), []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
		if _, err := dir.ReadMetadata(); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: %v", content, err)
		}
	}
}
