package logging

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"k8s.io/klog/v2"

	"github.com/master/master/internal/upstream/exits"
	"github.com/master/master/pkg/config"
)

type writerFunc func([]byte) (int, error)

func (w writerFunc) Write(line []byte) (int, error) { return w(line) }

func TestAStalledLogDropsCountsAndResumes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var lines []string
		resume := make(chan struct{})
		log := NewBuffered(writerFunc(func(line []byte) (int, error) {
			<-resume
			lines = append(lines, string(line))
			return len(line), nil
		}), config.Logging{Format: "text"})
		log.buffers[0].limit = 1000
		for i := range 100 {
			log.Logger().Info(fmt.Sprint("line ", i))
		}
		log.Flush()
		drops := log.Drops()
		if drops.Lines == 0 || !strings.Contains(drops.Problem(), "is dropping") {
			t.Fatalf("while stalled: %+v", drops)
		}

		close(resume)
		log.Flush()
		kept := 100 - drops.Lines
		if len(lines) != kept+1 || !strings.HasSuffix(lines[kept], fmt.Sprintf("lines=%d\n", drops.Lines)) {
			t.Fatalf("after dropping %d: %q", drops.Lines, lines)
		}
		for i, line := range lines[:kept] {
			if !strings.HasSuffix(line, fmt.Sprintf("line %d\n", i)) {
				t.Errorf("line %d is %q", i, line)
			}
		}
		if problem := log.Drops().Problem(); !strings.Contains(problem, "flows again") {
			t.Errorf("after resuming: %q", problem)
		}
		time.Sleep(dropsShownFor)
		if problem := log.Drops().Problem(); problem != "" {
			t.Errorf("much later: %q", problem)
		}
	})
}

func TestAGapInStdoutIsReportedWhileTheLogIsFull(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var out strings.Builder
		resume := make(chan struct{})
		log := NewBuffered(writerFunc(func(line []byte) (int, error) {
			<-resume
			return out.Write(line)
		}), config.Logging{Format: "text"})
		log.buffers[0].limit = 1000
		for range 100 {
			log.Logger().Info("line")
		}
		stdout := NewBuffer(&strings.Builder{})
		log.addBuffer(stdout, "stdout")
		stdout.onResume(3)
		close(resume)
		log.Flush()
		if !strings.Contains(out.String(), "stream=stdout lines=3") {
			t.Errorf("the log is:\n%s", &out)
		}
	})
}

func TestFailedWritesAreCounted(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		log := NewBuffered(writerFunc(func([]byte) (int, error) { return 0, syscall.EPIPE }), config.Logging{Format: "json"})
		log.Logger().Info("one")
		log.Logger().Info("two")
		log.Flush()
		if drops := log.Drops(); drops.Lines != 2 || !drops.Ongoing {
			t.Errorf("got %+v", drops)
		}
	})
}

func TestABurstToAFileKeepsEveryLineInOrder(t *testing.T) {
	const writers, each = 8, 10_000
	file, err := os.Create(filepath.Join(t.TempDir(), "log"))
	if err != nil {
		t.Fatal(err)
	}
	defer file.Close()
	// In a bubble, Flush does not time out however slow the machine is.
	synctest.Test(t, func(*testing.T) {
		buffer := NewBuffer(file)
		var writing sync.WaitGroup
		for writer := range writers {
			writing.Go(func() {
				for i := range each {
					fmt.Fprintf(buffer, "%d %d\n", writer, i)
				}
			})
		}
		writing.Wait()
		buffer.Flush()
	})
	text, _ := os.ReadFile(file.Name())
	next, total := map[string]int{}, 0
	for line := range strings.Lines(string(text)) {
		writer, _, _ := strings.Cut(line, " ")
		if line != fmt.Sprintf("%s %d\n", writer, next[writer]) {
			t.Fatalf("got %q, want line %d", line, next[writer])
		}
		next[writer]++
		total++
	}
	if total != writers*each {
		t.Errorf("got %d lines", total)
	}
}

func TestAFatalExitFlushes(t *testing.T) {
	const variable = "LOGGING_TEST_FATAL"
	if via := os.Getenv(variable); via != "" {
		log := NewBuffered(writerFunc(func(line []byte) (int, error) {
			time.Sleep(20 * time.Millisecond) // a slow reader, which an exit would outrun
			return os.Stderr.Write(line)
		}), config.Logging{Format: "text"})
		if err := log.Capture(); err != nil {
			t.Fatal(err)
		}
		exits.Install()
		if via == "zap" {
			log.Zap().Fatal("last words")
		}
		klog.Fatal("last words")
	}
	for _, via := range []string{"klog", "zap"} {
		command := exec.Command(os.Args[0], "-test.run=^"+t.Name()+"$")
		command.Env = append(os.Environ(), variable+"="+via)
		if output, err := command.CombinedOutput(); err == nil || !strings.Contains(string(output), "last words") {
			t.Errorf("%s: %v: %s", via, err, output)
		}
	}
}
