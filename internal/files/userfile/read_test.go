package userfile

import (
	"os"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"
	"testing/synctest"
	"time"
)

func TestFilesThatWouldBlockOrNeverEnd(t *testing.T) {
	defer func(usual time.Duration) { readTimeout = usual }(readTimeout)
	readTimeout = 500 * time.Millisecond
	pipe := filepath.Join(t.TempDir(), "pipe")
	if err := syscall.Mkfifo(pipe, 0o600); err != nil {
		t.Fatal(err)
	}
	for _, c := range []struct {
		name, path string
		read       func(string) ([]byte, error)
		want       string
	}{
		{"an input that is a pipe", pipe, ReadInput, "is a pipe; name a regular file"},
		{"an input that is a device", "/dev/zero", ReadInput, "is a device"},
		{"an input that is a directory", t.TempDir(), ReadInput, "is a directory"},
		{"an input that is missing", pipe + ".not", ReadInput, "no such file"},
		{"an input that is /dev/null", os.DevNull, ReadInput, ""},
		{"text from a pipe with no writer", pipe, ReadText, "nothing was written"},
		{"text from a device", "/dev/zero", ReadText, "larger than the limit"},
	} {
		if _, err := c.read(c.path); (err == nil) != (c.want == "") || err != nil && !strings.Contains(err.Error(), c.want) {
			t.Errorf("%s: got %v, want %q", c.name, err, c.want)
		}
	}
}

func TestTextCanComeFromAPipe(t *testing.T) {
	pipe := filepath.Join(t.TempDir(), "pipe")
	if err := syscall.Mkfifo(pipe, 0o600); err != nil {
		t.Fatal(err)
	}
	var writer sync.WaitGroup
	defer writer.Wait()
	writer.Go(func() { _ = os.WriteFile(pipe, []byte("a: b"), 0o600) }) // the reader notices a failure
	if text, err := ReadText(pipe); string(text) != "a: b" {
		t.Errorf("got %q, %v", text, err)
	}
}

func TestAHungPathCostsFewThreadsAndRecovers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		mount, tries := make(chan struct{}), make(chan struct{}, 1000)
		access := func() (string, error) {
			tries <- struct{}{}
			<-mount
			return "content", nil
		}
		for range 1000 {
			if _, err := WithinTimeout("/mnt/file", access); err == nil || !strings.Contains(err.Error(), "/mnt/file does not answer") {
				t.Fatalf("got %v", err)
			}
			time.Sleep(time.Minute)
		}
		if len(tries) < 2 || len(tries) > 15 {
			t.Errorf("a thousand reads made %d tries", len(tries))
		}
		close(mount)
		synctest.Wait()
		if content, err := WithinTimeout("/mnt/file", access); content != "content" {
			t.Errorf("after the mount came back: %q, %v", content, err)
		}
	})
}
