package harness

import (
	"testing"

	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/master/master/internal/supervisor"
)

// NewFaulty is New for FaultyProgram.
func NewFaulty(t testing.TB) *Master {
	m := New(t)
	m.Program, m.Env = FaultyProgram, []string{"FAULTS=" + m.Path("faults")}
	return m
}

// Inject has FaultyProgram fail in some way the next time that it passes a place.
func (m *Master) Inject(place, kind string) {
	m.t.Helper()
	m.Write("faults/"+place, kind)
}

// AwaitRestart waits until a component has been restarted since before, and is ready.
func (m *Master) AwaitRestart(before supervisor.Status) supervisor.Status {
	m.t.Helper()
	return m.Await(before.Name, "to be ready after a restart", func(status supervisor.Status) bool {
		return status.Restarts > before.Restarts && status.State.Ready()
	})
}

// EditKubeconfig writes an edited copy of a kubeconfig at Path(name).
func (m *Master) EditKubeconfig(name, source string, edit func(*clientcmdapi.Cluster, *clientcmdapi.AuthInfo)) string {
	m.t.Helper()
	file, err := (&clientcmd.ClientConfigLoadingRules{ExplicitPath: source}).Load()
	Must(m.t, err)
	current := file.Contexts[file.CurrentContext]
	edit(file.Clusters[current.Cluster], file.AuthInfos[current.AuthInfo])
	Must(m.t, clientcmd.WriteToFile(*file, m.Path(name)))
	return m.Path(name)
}
