package e2e

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/master/master/test/harness"
)

// asJournal sends both of a command's streams to a pipe that JOURNAL_STREAM names, as systemd
// does with a socket. The function that it returns waits for the command's end, and returns the text.
func asJournal(t *testing.T, command *exec.Cmd) (text func() string) {
	reader, writer, err := os.Pipe()
	harness.Must(t, err)
	var stat syscall.Stat_t
	harness.Must(t, syscall.Fstat(int(writer.Fd()), &stat))
	command.Env = append(command.Env, fmt.Sprintf("JOURNAL_STREAM=%d:%d", stat.Dev, stat.Ino))
	command.Stdout, command.Stderr = writer, writer
	var all strings.Builder
	done := make(chan struct{})
	go func() {
		defer close(done)
		_, _ = reader.WriteTo(&all) // the test looks at what has arrived
	}()
	t.Cleanup(func() {
		reader.Close()
		<-done
	})
	return func() string {
		writer.Close()
		<-done
		return all.String()
	}
}

func TestJournalLines(t *testing.T) {
	t.Parallel()
	m := harness.New(t)
	policy := m.Write("audit.yaml", "apiVersion: audit.k8s.io/v1\nkind: Policy\nrules: [{level: Request, resources: [{resources: [configmaps]}]}]")
	command := m.StartCommand("api", "scheduler", "-v", "1", "--scheduler-arg", "no-such-flag=1",
		"--apiserver-arg", "audit-log-path=-", "--apiserver-arg", "audit-policy-file="+policy)
	journal := asJournal(t, command)
	m.Process = harness.Launch(t, command)
	m.AwaitState("apiserver", "Running")
	m.AwaitState("scheduler", "Backoff")
	// The event is longer than the pipe, so it is written in several steps.
	large := strings.Repeat("x", 500<<10)
	m.CLI("kubectl", "create", "configmap", "large", "--from-file", m.Write("large", large))
	m.Stop()
	text, sawLarge := journal(), false
	harness.Contains(t, text, "<6>INFO  Starting ", "\n<3>ERROR scheduler: Backoff ", "\n<4>WARN  ")
	logRow := regexp.MustCompile(`^<[346]>`)
	for row := range strings.Lines(text) {
		if isEvent := strings.HasPrefix(row, `{"kind":"Event"`) && json.Valid([]byte(row)); isEvent {
			sawLarge = sawLarge || strings.Contains(row, large)
		} else if !logRow.MatchString(row) || strings.Contains(row, `{"kind":"Event"`) {
			t.Errorf("this is neither an audit event nor a row with a priority: %.200s", row)
		}
	}
	if !sawLarge || regexp.MustCompile(`(?m)^<\d>\d{4}-`).MatchString(text) {
		t.Errorf("the large audit event is missing (%t), or a row has a time", !sawLarge)
	}

	command = m.StartCommand("--config", m.Write("bad.yaml", "one: 1\ntwo: 2\n"))
	journal = asJournal(t, command)
	harness.Launch(t, command).Wait()
	if text := journal(); !regexp.MustCompile(`^<3>master: .*"one".*\n<3>.*"two".*\n$`).MatchString(text) {
		t.Errorf("a refused start wrote:\n%s", text)
	}
}

// TestCommandsKnowTheirMaster covers the commands that depend on how a master was started.
func TestCommandsKnowTheirMaster(t *testing.T) {
	t.Parallel()
	m := harness.New(t)
	expectExit(t, m.Try("config", "validate"), 0, "Reading no configuration file, because no start is recorded in "+m.Dir)

	m.Write("tokens.csv", "sesame,ali,1\n")
	const settings = "apiserver: {args: {token-auth-file: tokens.csv}}\n"
	file := m.Write("master.yaml", settings)
	command := m.StartCommand("api", "--config", "master.yaml", "--apiserver-arg", "audit-log-maxage=3")
	command.Dir = m.Path("")
	m.Process = harness.Launch(t, command)
	m.AwaitReady()

	t.Run("config", func(t *testing.T) {
		m := m.In(t)
		expectExit(t, m.Try("config", "validate"), 0, "Reading "+file+", as the last start", "api --secure-port --status-port --apiserver-arg")
		view := m.CLI("config", "view", "-o", "json", "--apiserver-arg", "audit-log-maxsize=4")
		harness.Contains(t, view, "tokens.csv", "audit-log-maxage", "audit-log-maxsize", fmt.Sprint(m.SecurePort))
		if !json.Valid([]byte(view)) || strings.Contains(view, `"scheduler"`) {
			t.Errorf("the view is no JSON, or has a component that does not run:\n%s", view)
		}
		if alone := m.Try("config", "view", "--config", os.DevNull); alone.Stderr != "Reading /dev/null.\n" || strings.Contains(alone.Stdout, "audit-log-maxage") {
			t.Errorf("with --config: %+v", alone)
		}
		m.Write("master.yaml", "bindAdress: x\n")
		expectExit(t, m.Try("config", "validate"), 2, file+`:1: unknown key "bindAdress"`)
		expectExit(t, m.Try("config", "view"), 2, file+`:1: unknown key "bindAdress"`)
		m.Write("master.yaml", "serviceCIDRs: [10.7.0.0/16]\n")
		harness.Eventually(t, "the contradiction to be found", func() error {
			result := m.Try("config", "validate")
			return harness.Unless(result.Code == 2 && strings.Contains(result.Stderr, "contradicts the cluster"), "%+v", result)
		})
		m.Write("master.yaml", settings)
	})

	t.Run("log-level", func(t *testing.T) {
		m := m.In(t)
		// From level 3, the API server logs each request.
		logsRequests := func(name string) bool {
			m.Client().CoreV1().RESTClient().Get().AbsPath("/version").Param("marker", name).Do(t.Context())
			return strings.Contains(m.Log(), "marker="+name)
		}
		logsRequests("before")
		harness.Contains(t, m.CLI("log-level", "3"), "The log level is 3", "master log-level 0")
		m.CLI("reload")
		harness.Eventually(t, "a request in the log", func() error { return harness.Unless(logsRequests("during"), "there is none") })
		for _, bad := range []string{"8", "loud", ""} {
			expectExit(t, m.Try("log-level", bad), 2, "want a level from 0 to 7")
		}
		harness.Contains(t, m.CLI("log-level"), "3\n")
		m.Write("master.yaml", settings+"logging: {verbosity: 1}\n")
		harness.Contains(t, m.CLI("reload"), "No component had to restart")
		logsRequests("after")
		harness.Contains(t, m.CLI("log-level", "0"), "master log-level 1")
		m.AwaitLog("Changed the log level from=1 to=0")
		if log := m.Log(); strings.Contains(log, "marker=before") || strings.Contains(log, "marker=after") || m.Status("apiserver").Restarts > 0 {
			t.Error("a request was logged below level 3, or the API server has restarted")
		}
	})

	t.Run("kubectl", func(t *testing.T) {
		m := m.In(t)
		for kubeconfig, noted := range map[string]bool{m.Path("other"): true, m.AdminKubeconfig(): false} {
			m.Env = []string{"KUBECONFIG=" + kubeconfig}
			result := m.Try("kubectl", "get", "--raw", "/livez/ping")
			if result.Stdout != "ok" || strings.Contains(result.Stderr, "KUBECONFIG is ignored") != noted {
				t.Errorf("with KUBECONFIG=%s: %+v", kubeconfig, result)
			}
		}
	})

	m.Stop()
	expectExit(t, m.Try("log-level", "2"), 1, "master is not running")
	broken := m.Write("broken.yaml", "securePort: many\n")
	expectExit(t, harness.Finish(t, m.StartCommand("--config", broken)), 2)
	expectExit(t, m.Try("config", "validate"), 2, broken+":1: securePort")
	m.Start("etcd")
	m.AwaitLog("This start has no --config, so it ignores the data directory's usual configuration file file=" + broken)
}
