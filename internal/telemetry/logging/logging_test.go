package logging

import (
	"errors"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"k8s.io/klog/v2"

	"github.com/master/master/pkg/config"
)

func TestWhatShowsAtEachVerbosity(t *testing.T) {
	for verbosity, want := range []string{"ours warning error", "ours info structured warning error routine"} {
		var out strings.Builder
		log := New(&out, config.Logging{Format: "text", Verbosity: verbosity})
		if err := log.Capture(); err != nil {
			t.Fatal(err)
		}
		log.Logger().Info("ours")
		klog.Info("info")
		klog.Background().Info("structured")
		klog.V(2).Info("detail")
		klog.Warning("warning")
		klog.Background().Error(errors.New("cause"), "error")
		klog.Warning("routine " + routine[0])
		var got []string
		for line := range strings.Lines(out.String()) {
			got = append(got, strings.Fields(line)[3])
		}
		if strings.Join(got, " ") != want {
			t.Errorf("at %d:\n%s", verbosity, &out)
		}
	}
}

func TestRepeatsAreSummarised(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var out strings.Builder
		log := New(&out, config.Logging{Format: "text"}).Logger()
		for range 24 * 60 * 60 {
			log.Error("Backoff", "err", "the same")
			time.Sleep(time.Second)
		}
		log.Error("Backoff", "err", "another")
		if text := out.String(); strings.Count(text, "\n") > 60 || !strings.Contains(text, "repeats=29\n") || !strings.Contains(text, "another") {
			t.Errorf("a day of one error a second:\n%s", text)
		}
	})
}
