package harness

import (
	"cmp"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

var (
	execStart = regexp.MustCompile(`(?m)^ExecStart=(.*)$`)
	variable  = regexp.MustCompile(`(?m)^Environment="?(.*?)"?$`)
	unitWord  = regexp.MustCompile(`"[^"]*"|\S+`)
)

// UnitCommand is what systemd would run for a unit file that master wrote.
func UnitCommand(t testing.TB, unitFile string) *exec.Cmd {
	t.Helper()
	text, err := os.ReadFile(unitFile)
	Must(t, err)
	var words []string
	for _, word := range unitWord.FindAllString(string(execStart.FindSubmatch(text)[1]), -1) {
		if unquoted, err := strconv.Unquote(word); err == nil {
			word = strings.NewReplacer("$$", "$", "%%", "%").Replace(unquoted)
		}
		words = append(words, word)
	}
	command := exec.Command(words[0], words[1:]...)
	for _, match := range variable.FindAllStringSubmatch(string(text), -1) {
		command.Env = append(command.Environ(), match[1])
	}
	return command
}

// Split runs `master split` for a unit with ports and files of its own, and
// returns it, not yet started, with the unit's directory.
func (m *Master) Split(component string) (unit *Master, dir string) {
	m.t.Helper()
	unit = New(m.t)
	dir = unit.Path("unit")
	unit.Program, unit.Dir = m.Program, dir+"/data"
	m.CLI("split", component, "--output", dir, "--status-port", strconv.Itoa(unit.StatusPort))
	return unit, dir
}

// ApplySecondScheduler applies the manifest in deploy/, and returns what its pods
// would be given: the configuration file, and the service account's token.
func (m *Master) ApplySecondScheduler() (configFile, token string) {
	m.t.Helper()
	const namespace = "second-scheduler"
	m.CLI("kubectl", "apply", "-f", filepath.Join(Root(), "deploy", "second-scheduler.yaml"))
	mounted, err := m.Client().CoreV1().ConfigMaps(namespace).Get(m.t.Context(), "config", metav1.GetOptions{})
	Must(m.t, err)
	for name, content := range mounted.Data {
		m.Write("mounted/"+name, content)
	}
	return m.Path("mounted/master.yaml"), strings.TrimSpace(m.CLI("kubectl", "-n", namespace, "create", "token", "scheduler"))
}

// SplitService runs `master split` for etcd or the API server, starts the unit, and returns
// it with its directory. port is where it serves; etcd also takes the next one.
func (m *Master) SplitService(component string, port int, stock bool) (unit *Process, dir string) {
	m.t.Helper()
	dir = filepath.Join(m.t.TempDir(), component)
	args := []string{"split", component, "--output", dir, "--port", strconv.Itoa(port), "--status-port", strconv.Itoa(Port(m.t))}
	if stock {
		args = append(args, "--stock", "--program", Build(m.t, map[string]string{"etcd": StockEtcd, "apiserver": StockAPIServer}[component]))
	}
	m.CLI(args...)
	return LaunchUnit(m.t, dir), dir
}

// LaunchUnit starts the unit that `master split` has written in dir.
func LaunchUnit(t testing.TB, dir string) *Process {
	t.Helper()
	services, err := filepath.Glob(filepath.Join(dir, "*.service"))
	Must(t, cmp.Or(err, Unless(len(services) == 1, "%s has the services %v", dir, services)))
	return Launch(t, UnitCommand(t, services[0]))
}
