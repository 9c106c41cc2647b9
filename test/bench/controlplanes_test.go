//go:build bench

package bench

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/master/master/pkg/config"
	"github.com/master/master/test/harness"
)

// controlPlane is a control plane under measurement, with one data directory.
type controlPlane interface {
	// start returns as soon as every process has been launched.
	start()
	stop(syscall.Signal)
	processes() []*harness.Process
	// startCopy runs one more copy of "scheduler" or "controllers" by itself.
	startCopy(component string) *harness.Process
	// files has the administrator's credentials and the audit log.
	files() *harness.Master
}

type side struct {
	name string
	// open prepares a control plane whose `master start` would have these arguments.
	open func(t *testing.T, m *harness.Master, args ...string) controlPlane
}

var (
	masterSide = side{"master", newOurs}
	stockSide  = side{"stock", func(t *testing.T, m *harness.Master, args ...string) controlPlane { return newStock(t, m, args) }}
	tunedSide  = side{"tuned stock", func(t *testing.T, m *harness.Master, args ...string) controlPlane {
		return newStock(t, m, args).tuned()
	}}
	plainSide = side{"plain stock", func(t *testing.T, m *harness.Master, args ...string) controlPlane {
		return newStock(t, m, args).plain()
	}}
)

type ours struct {
	t    *testing.T
	m    *harness.Master
	args []string
}

func newOurs(t *testing.T, m *harness.Master, args ...string) controlPlane {
	m.Program = *binary
	return &ours{t, m, args}
}

func (o *ours) start()                        { o.m.Start(o.args...) }
func (o *ours) processes() []*harness.Process { return []*harness.Process{o.m.Process} }
func (o *ours) files() *harness.Master        { return o.m }

func (o *ours) stop(signal syscall.Signal) {
	o.m.Signal(signal)
	o.m.Wait()
}

func (o *ours) startCopy(component string) *harness.Process {
	_, dir := o.m.Split(component)
	return harness.Launch(o.t, harness.UnitCommand(o.t, dir+"/master-"+component+".service"))
}

// stock is upstream's four programs. They get master's own flags and keys, made
// beforehand, so both sides have the same security and the same controllers.
type stock struct {
	t *testing.T
	m *harness.Master
	// flags has an entry for each component, and local says which start with the control plane.
	flags   map[string]config.Args
	local   map[string]bool
	etcd    []string
	running []*harness.Process
}

// progressInterval is as master and kubeadm set it.
const progressInterval = "--watch-progress-notify-interval=5s"

var stockPrograms = map[string]string{
	"etcd": harness.StockEtcd, "apiserver": harness.StockAPIServer, "controllers": harness.StockControllerManager, "scheduler": harness.StockScheduler,
}

func newStock(t *testing.T, m *harness.Master, args []string) *stock {
	m.StartReady()
	m.Stop()
	harness.Must(t, os.RemoveAll(m.Dir+"/etcd"))
	client, peer := "http://"+harness.Loopback(harness.Port(t)), "http://"+harness.Loopback(harness.Port(t))
	s := &stock{t: t, m: m, flags: map[string]config.Args{}, local: map[string]bool{}, etcd: []string{
		"--data-dir", m.Path("stock-etcd"), "--listen-client-urls", client, "--advertise-client-urls", client, "--listen-peer-urls", peer,
		progressInterval,
	}}
	for _, view := range [][]string{nil, args} {
		var viewed struct {
			Components []struct {
				Name  string
				Flags config.Args
			}
		}
		harness.Must(t, json.Unmarshal([]byte(m.CLI(append([]string{"config", "view", "-o", "json", "--secure-port", fmt.Sprint(m.SecurePort)}, view...)...)), &viewed))
		clear(s.local)
		for _, component := range viewed.Components {
			s.flags[component.Name], s.local[component.Name] = component.Flags, true
		}
	}
	s.flags["apiserver"] = s.flags["apiserver"].Override(config.Args{{Name: "etcd-servers", Value: client}})
	for _, component := range []string{"controllers", "scheduler"} {
		s.flags[component] = s.flags[component].Override(config.Args{
			{Name: "kubeconfig", Value: m.Dir + "/kubeconfigs/" + component + ".kubeconfig"}, {Name: "secure-port", Value: "0"},
		}).Without("kube-api-qps", "kube-api-burst")
	}
	return s
}

// tuned lifts the clients' rate limits.
func (s *stock) tuned() *stock {
	for _, component := range []string{"controllers", "scheduler"} {
		s.flags[component] = append(s.flags[component], config.Arg{Name: "kube-api-qps", Value: "10000"}, config.Arg{Name: "kube-api-burst", Value: "10000"})
	}
	return s
}

// plain leaves to upstream's defaults whatever costs something at rest and is not needed to run.
func (s *stock) plain() *stock {
	s.etcd = slices.DeleteFunc(s.etcd, func(arg string) bool { return arg == progressInterval })
	s.flags["apiserver"] = s.flags["apiserver"].Without("encryption-provider-config", "enable-admission-plugins", "enable-bootstrap-token-auth")
	// Without service accounts of their own, the controllers need an administrator's rights.
	s.flags["controllers"] = s.flags["controllers"].Without("controllers", "use-service-account-credentials").
		Override(config.Args{{Name: "kubeconfig", Value: s.m.AdminKubeconfig()}})
	return s
}

func (s *stock) processes() []*harness.Process { return s.running }
func (s *stock) files() *harness.Master        { return s.m }

func (s *stock) start() {
	s.running = []*harness.Process{harness.Launch(s.t, exec.Command(harness.Build(s.t, harness.StockEtcd), s.etcd...))}
	// If both started together, the API server's first dial would fail and cost it a second.
	await(s.t, "etcd", func() bool { return strings.Contains(s.running[0].Log(), "ready to serve client requests") })
	s.running = append(s.running, s.startCopy("apiserver"))
	awaitAPI(s.t, s.m)
	for _, component := range []string{"controllers", "scheduler"} {
		if s.local[component] {
			s.running = append(s.running, s.startCopy(component))
		}
	}
}

func (s *stock) startCopy(component string) *harness.Process {
	command := exec.Command(harness.Build(s.t, stockPrograms[component]))
	for _, arg := range s.flags[component] {
		command.Args = append(command.Args, arg.String())
	}
	return harness.Launch(s.t, command)
}

func (s *stock) stop(signal syscall.Signal) {
	for _, process := range slices.Backward(s.running) {
		process.Signal(signal)
		process.Wait()
	}
}
