package bundle

import (
	"os"
	"path/filepath"
	"testing"
)

func TestWriteOverwritesNothingAndLeavesNothingBehind(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "new")
	if err := CheckEmpty(dir); err != nil {
		t.Fatal(err)
	}
	if err := (Files{"b": []byte("first")}).Write(dir); err != nil {
		t.Fatal(err)
	}
	if CheckEmpty(dir) == nil {
		t.Error("a directory with a file counts as empty")
	}
	if (Files{"a": nil, "b": []byte("second")}).Write(dir) == nil {
		t.Error("a second write of the same name succeeded")
	}
	entries, _ := os.ReadDir(dir)
	if content, _ := os.ReadFile(filepath.Join(dir, "b")); len(entries) != 1 || string(content) != "first" {
		t.Errorf("the directory holds %v, and b holds %q", entries, content)
	}
}
