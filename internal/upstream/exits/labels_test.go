package exits_test

import (
	"context"
	"os"
	"os/exec"
	"strings"
	"testing"

	"k8s.io/klog/v2"

	"github.com/master/master/internal/telemetry/logging"
	"github.com/master/master/internal/upstream/exits"
	"github.com/master/master/pkg/config"
)

// Each case runs in a child process, because the hooks last as long as the process
// and one case ends it.
func TestInstallWarnsExactlyWhenAFatalErrorWouldEndTheProcess(t *testing.T) {
	const (
		childVariable = "EXITS_TEST_CHILD"
		warning       = "will end the whole process"
	)
	for name, c := range map[string]struct {
		install  func()
		readable bool
	}{
		"readable":   {exits.Install, true},
		"unreadable": {func() { exits.InstallWith("tracebacklabels=0") }, false},
	} {
		t.Run(name, func(t *testing.T) {
			if os.Getenv(childVariable) != "" {
				failFatally(t, c.install)
				return
			}
			child := exec.CommandContext(t.Context(), os.Args[0], "-test.run="+strings.ReplaceAll(t.Name(), "/", "/^"))
			child.Env = append(os.Environ(), childVariable+"=1", "GODEBUG=")
			output, err := child.CombinedOutput()
			if !strings.Contains(string(output), "hook failed") {
				t.Fatalf("the child did not reach its fatal error: %v\n%s", err, output)
			}
			if survived, warned := err == nil, strings.Contains(string(output), warning); survived != c.readable || warned == c.readable {
				t.Errorf("the child survived: %t; it warned: %t\n%s", survived, warned, output)
			}
		})
	}
}

// failFatally installs the hooks at verbosity 0, and then has a component log a fatal error.
func failFatally(t *testing.T, install func()) {
	if err := logging.New(os.Stdout, config.Logging{}).Capture(); err != nil {
		t.Fatal(err)
	}
	install()
	ctx, fail := context.WithCancelCause(t.Context())
	<-exits.NewScope(ctx, "some-component", fail).Go(func(context.Context) error {
		klog.Fatal("hook failed")
		return nil
	})
}
