package e2e

import (
	"testing"

	"github.com/master/master/internal/supervisor"
	"github.com/master/master/test/harness"
)

// Upstream finds these mistakes only while it starts, and three of them would end the process.
// TestVerifyFindsMistakes has many more, and TestSoakFlagSweep has every number.
func TestLateMistakesAreFoundBeforehand(t *testing.T) {
	t.Parallel()
	m := harness.New(t)
	result := m.Try("config", "validate", "--config", m.Write("mistakes.yaml", `apiserver: {args: {tls-min-version: TLS13}}
etcd: {args: {auth-token: jwt}}
controllers: {args: {node-cidr-mask-size: 8}}
podCIDRs: [10.244.0.0/16]`))
	if result.Code != 2 {
		t.Errorf("config validate exited with %d", result.Code)
	}
	harness.Contains(t, result.Stderr, "--tls-min-version", "--auth-token", "--node-cidr-mask-size")

	for _, mistake := range []struct{ component, settings, want string }{
		{"etcd", "etcd: {args: {corrupt-check-time: -1s}}", "--corrupt-check-time=-1s cannot be negative"},
		{"etcd", "etcd: {args: {auth-token: jwt}}", "--auth-token: "},
		{"apiserver", "apiserver: {args: {runtime-config: batch/v9=true}}", "--runtime-config: "},
		{"controllers", "controllers: {args: {horizontal-pod-autoscaler-sync-period: 0s}}", "must be above zero"},
		{"controllers", "controllers: {args: {node-cidr-mask-size: 8}}", "--node-cidr-mask-size: "},
	} {
		m.Start("--config", m.Write("master.yaml", "podCIDRs: [10.244.0.0/16]\n"+mistake.settings))
		status := m.Await(mistake.component, "to fail", func(status supervisor.Status) bool { return status.LastError != "" })
		if status.LastReason != supervisor.ReasonConfig {
			t.Errorf("with %s, it is %+v", mistake.settings, status)
		}
		harness.Contains(t, status.LastError, "master.yaml:", mistake.want)
		m.Stop()
	}
}
