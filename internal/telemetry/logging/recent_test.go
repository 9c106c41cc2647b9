package logging

import (
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"k8s.io/klog/v2"

	"github.com/master/master/pkg/config"
)

func readRecent(t *testing.T, path string) string {
	text, err := ReadRecent(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

func TestRecentLogLeavesOutUpstreamDetail(t *testing.T) {
	path, log := filepath.Join(t.TempDir(), "recent.log"), NewBuffered(io.Discard, config.Logging{Format: "json", Verbosity: 7})
	if err := log.Capture(); err != nil {
		t.Fatal(err)
	}
	log.Logger().Info("early")
	log.Flush()
	stop := log.KeepRecent(path, false)
	klog.V(7).Info("detail")
	klog.Background().Info("detail")
	log.Zap().Info("detail")
	klog.Warning("warning")
	stop()
	log.Logger().Info("late")
	log.Flush()
	if text := readRecent(t, path); strings.Count(text, "\n") != 2 || !strings.Contains(text, "INFO  early\n") || !strings.Contains(text, "WARN  warning") {
		t.Errorf("it holds:\n%s", text)
	}
}

func TestRecentLogIsBounded(t *testing.T) {
	path, log := filepath.Join(t.TempDir(), "recent.log"), NewBuffered(io.Discard, config.Logging{})
	defer log.KeepRecent(path, false)()
	for i := range 50 {
		log.Logger().Info(strings.Repeat("x", recentBytes/10), "number", i)
		log.Flush()
	}
	if text := readRecent(t, path); len(text) < recentBytes || len(text) > 3*recentBytes || !strings.HasSuffix(text, "number=49\n") {
		t.Errorf("it holds %d bytes, and ends with %q", len(text), text[max(0, len(text)-20):])
	}
}

func TestRecentLogHasACrash(t *testing.T) {
	if path := os.Getenv("CRASH_INTO"); path != "" {
		NewBuffered(io.Discard, config.Logging{}).KeepRecent(path, true)
		panic("on purpose")
	}
	path, child := filepath.Join(t.TempDir(), "recent.log"), exec.Command(os.Args[0], "-test.run=^"+t.Name()+"$")
	child.Env = append(os.Environ(), "CRASH_INTO="+path)
	if err, text := child.Run(), readRecent(t, path); err == nil || !strings.Contains(text, "panic: on purpose") {
		t.Errorf("the process ended with %v, and left:\n%s", err, text)
	}
}
