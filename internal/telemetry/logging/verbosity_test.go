package logging

import (
	"strconv"
	"strings"
	"testing"

	"k8s.io/klog/v2"

	"github.com/master/master/pkg/config"
)

func TestVerbosityChangesForExistingLoggers(t *testing.T) {
	var out strings.Builder
	log := New(&out, config.Logging{})
	if err := log.Capture(); err != nil {
		t.Fatal(err)
	}
	contextual, etcd := klog.Background().WithName("old"), log.Zap()
	for _, step := range []struct {
		name   string
		change func()
		shown  int
	}{
		{"at first", func() {}, 0},
		{"at level 3", func() { log.SetVerbosity(3) }, 3},
		{"after a reload with the same level", func() { log.Reconfigure(0) }, 3},
		{"after a reload to level 1", func() { log.Reconfigure(1) }, 1},
		{"at level 0", func() { log.SetVerbosity(0) }, 0},
	} {
		step.change()
		out.Reset()
		klog.V(3).Infof("detail")
		contextual.V(3).Info("detail")
		contextual.V(4).Info("detail")
		etcd.Info("detail")
		if strings.Count(out.String(), "detail") != step.shown {
			t.Errorf("%s, want %d lines:\n%s", step.name, step.shown, &out)
		}
	}
}

func TestParseVerbosityAgreesWithTheConfiguration(t *testing.T) {
	for level := -1; level < 10; level++ {
		cfg := config.Default()
		cfg.Logging.Verbosity = level
		if _, err := ParseVerbosity(strconv.Itoa(level)); (err == nil) != (cfg.Validate() == nil) {
			t.Errorf("level %d: %v, and in the configuration %v", level, err, cfg.Validate())
		}
	}
}
