package harness

import (
	"context"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/master/master/internal/process/control"
	"github.com/master/master/internal/storage/datadir"
	"github.com/master/master/internal/supervisor"
)

// Master is a data directory, two ports, and the process last started on them.
// Change its fields before Start.
type Master struct {
	*Process
	t testing.TB

	Program    string
	Dir        string
	SecurePort int
	StatusPort int
	// Env is added to the environment of every command.
	Env []string

	// files holds the test's own files, apart from the data.
	files string
}

// New returns a master that has not been started.
func New(t testing.TB) *Master {
	files := t.TempDir()
	return &Master{t: t, Program: MasterProgram, Dir: filepath.Join(files, "data"), SecurePort: Port(t), StatusPort: Port(t), files: files}
}

// Run is New and then StartReady.
func Run(t testing.TB, args ...string) *Master {
	t.Helper()
	m := New(t)
	m.StartReady(args...)
	return m
}

// Path is a place for a file of the test's own.
func (m *Master) Path(name string) string { return filepath.Join(m.files, name) }

// Write writes a file at Path(name), and returns that path.
func (m *Master) Write(name, content string) string {
	m.t.Helper()
	return WriteFile(m.t, m.Path(name), content)
}

// Command prepares a master command for this data directory.
func (m *Master) Command(args ...string) *exec.Cmd {
	m.t.Helper()
	command := exec.Command(Build(m.t, m.Program), args...)
	command.Env = slices.Concat(os.Environ(), []string{"MASTER_DATA_DIR=" + m.Dir, "KUBECACHEDIR=" + m.Path("cache")}, m.Env)
	return command
}

// StartCommand prepares `master start` on this master's ports.
func (m *Master) StartCommand(args ...string) *exec.Cmd {
	m.t.Helper()
	ports := []string{"start", "--secure-port", strconv.Itoa(m.SecurePort), "--status-port", strconv.Itoa(m.StatusPort)}
	return m.Command(append(ports, args...)...)
}

// Start runs `master start` and does not wait.
func (m *Master) Start(args ...string) {
	m.t.Helper()
	m.Process = Launch(m.t, m.StartCommand(args...))
}

// StartReady runs `master start` and waits until every component is ready.
func (m *Master) StartReady(args ...string) {
	m.t.Helper()
	m.Start(args...)
	m.AwaitReady()
}

// Result is the outcome of a command.
type Result struct {
	Stdout, Stderr string
	Code           int
}

// Finish runs a command to its end.
func Finish(t testing.TB, command *exec.Cmd) Result {
	t.Helper()
	var stdout, stderr strings.Builder
	command.Stdout, command.Stderr = &stdout, &stderr
	Must(t, command.Start())
	ctx, cancel := context.WithTimeout(t.Context(), 2*Timeout)
	defer cancel()
	defer context.AfterFunc(ctx, func() { _ = command.Process.Kill() })()
	if err := command.Wait(); !errors.As(err, new(*exec.ExitError)) {
		Must(t, err)
	}
	return Result{stdout.String(), stderr.String(), command.ProcessState.ExitCode()}
}

// Try runs a master command that may fail.
func (m *Master) Try(args ...string) Result {
	m.t.Helper()
	return Finish(m.t, m.Command(args...))
}

// CLI runs a master command that must succeed, and returns its output.
func (m *Master) CLI(args ...string) string {
	m.t.Helper()
	result := m.Try(args...)
	if result.Code != 0 {
		m.t.Fatalf("master %s: exit %d\n%s", strings.Join(args, " "), result.Code, result.Stderr)
	}
	return result.Stdout
}

// Report asks the process for its status. Polling with the command would be slow.
func (m *Master) Report() (control.Report, error) {
	m.t.Helper()
	m.RequireAlive()
	return control.Client{Dir: datadir.Dir(m.Dir)}.Status(m.t.Context())
}

// Await waits until a component's status satisfies ok, and returns it.
func (m *Master) Await(component, what string, ok func(supervisor.Status) bool) (found supervisor.Status) {
	m.t.Helper()
	Eventually(m.t, component+" "+what, func() error {
		report, err := m.Report()
		for _, found = range report.Components {
			if found.Name == component {
				return Unless(ok(found), "it is %+v", found)
			}
		}
		return errors.Join(err, errors.New("there is no such component"))
	})
	return found
}

// Status is a component's status now.
func (m *Master) Status(component string) supervisor.Status {
	m.t.Helper()
	return m.Await(component, "to exist", func(supervisor.Status) bool { return true })
}

// AwaitState waits until a component is in a state.
func (m *Master) AwaitState(component string, state supervisor.State) supervisor.Status {
	m.t.Helper()
	return m.Await(component, "to be "+string(state), func(status supervisor.Status) bool { return status.State == state })
}

// AwaitReady waits until every component is ready and healthy.
func (m *Master) AwaitReady() {
	m.t.Helper()
	Eventually(m.t, "every component to be ready", func() error {
		report, err := m.Report()
		return Unless(len(report.Components) > 0 && !slices.ContainsFunc(report.Components, func(status supervisor.Status) bool {
			return !status.State.Ready() || status.Detail != ""
		}), "%+v %v", report.Components, err)
	})
}

// AdminKubeconfig is the path of the administrator's kubeconfig.
func (m *Master) AdminKubeconfig() string { return datadir.Dir(m.Dir).AdminKubeconfig() }

// Config reads a kubeconfig, for a client with no rate limit.
func Config(t testing.TB, kubeconfig string) *rest.Config {
	t.Helper()
	config, err := clientcmd.BuildConfigFromFlags("", kubeconfig)
	Must(t, err)
	config.QPS, config.WarningHandler = -1, rest.NoWarnings{}
	return config
}

// Client is the administrator's client.
func (m *Master) Client() *kubernetes.Clientset {
	m.t.Helper()
	return kubernetes.NewForConfigOrDie(Config(m.t, m.AdminKubeconfig()))
}

// Kubeconfig issues a kubeconfig for a user, and returns its path.
func (m *Master) Kubeconfig(user string, groups ...string) string {
	m.t.Helper()
	args := []string{"kubeconfig", user}
	for _, group := range groups {
		args = append(args, "--group", group)
	}
	return m.Write(user+".kubeconfig", m.CLI(args...))
}

// In returns the same master for use within a subtest.
func (m *Master) In(t testing.TB) *Master {
	within, process := *m, *m.Process
	within.t, process.t, within.Process = t, t, &process
	return &within
}
