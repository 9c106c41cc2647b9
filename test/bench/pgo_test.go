//go:build bench

package bench

import (
	"bytes"
	"flag"
	"net/http"
	"os"
	"sync"
	"testing"

	"github.com/google/pprof/profile"

	"github.com/master/master/test/harness"
)

var pgoFile = flag.String("pgo-file", "", "where TestRecordProfile writes the profile that guides a release's build")

// TestRecordProfile profiles rollouts of one large Deployment and of many small ones.
func TestRecordProfile(t *testing.T) {
	if *pgoFile == "" {
		t.Skip("`make pgo` runs this.")
	}
	profiled := side{"master", func(t *testing.T, m *harness.Master, args ...string) controlPlane {
		return newOurs(t, m, append(args, "--config", m.Write("master.yaml", "status: {profiling: true}\n"))...)
	}}
	var profiles []*profile.Profile
	for range *runs {
		for _, deployments := range []int{1, 30} {
			t.Run("", func(t *testing.T) {
				m, _ := withNodes(t, profiled, 100)
				profiles = append(profiles, profileDuring(t, m, func() { rollOut(t, m.Client(), deployments, 3000/deployments) }))
			})
		}
	}
	if t.Failed() {
		return
	}
	merged, err := profile.Merge(profiles)
	harness.Must(t, err)
	var encoded bytes.Buffer
	harness.Must(t, callsOnly(t, merged).Write(&encoded))
	harness.Must(t, os.WriteFile(*pgoFile, encoded.Bytes(), 0o644))
}

func profileDuring(t *testing.T, m *harness.Master, work func()) *profile.Profile {
	var profiling sync.WaitGroup
	defer profiling.Wait()
	var code int
	var body string
	admin := harness.Config(t, m.AdminKubeconfig())
	profiling.Go(func() { code, body = m.Get("/debug/pprof/profile?seconds=20", admin) })
	work()
	profiling.Wait()
	if code != http.StatusOK {
		t.Fatalf("the status port answered %d: %s", code, body)
	}
	parsed, err := profile.ParseData([]byte(body))
	harness.Must(t, err)
	return parsed
}

// callsOnly keeps what the compiler reads, which is the innermost call of each sample. The
// result is small, and has no paths of the machine that recorded it.
func callsOnly(t *testing.T, p *profile.Profile) *profile.Profile {
	for _, sample := range p.Sample {
		sample.Location, sample.Label = sample.Location[:min(2, len(sample.Location))], nil
	}
	for _, function := range p.Function {
		function.Filename = ""
	}
	for _, location := range p.Location {
		location.Mapping, location.Address = nil, 0
	}
	p.Mapping = nil
	harness.Must(t, p.CheckValid())
	return p.Compact()
}
