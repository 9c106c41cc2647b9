//go:build system

package system

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"net"
	"net/http"
	"net/url"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/master/master/test/harness"
)

// prometheusCommand prepares a run of one of the programs in Debian's package.
func prometheusCommand(t *testing.T, program string, args ...string) *exec.Cmd {
	t.Helper()
	return exec.Command(requireProgram(t, program), args...)
}

func monitoringFile(name string) string {
	return filepath.Join(harness.Root(), "deploy", "monitoring", name)
}

// prometheusServer is a running Prometheus that has the alert rules.
type prometheusServer struct {
	*harness.Process
	t       *testing.T
	address string
	client  *http.Client
}

func startPrometheus(t *testing.T, printedConfig string) prometheusServer {
	return launchPrometheus(t, "prometheus", printedConfig, func(command *exec.Cmd) *exec.Cmd { return command }, nil)
}

// launchPrometheus runs Prometheus in the network that enter puts it in and that dial reaches.
func launchPrometheus(t *testing.T, program, printedConfig string, enter func(*exec.Cmd) *exec.Cmd, dial func(context.Context, string, string) (net.Conn, error)) prometheusServer {
	dir, address := t.TempDir(), harness.Loopback(harness.Port(t))
	config := harness.WriteFile(t, filepath.Join(dir, "prometheus.yml"), fmt.Sprintf("%srule_files: [%q]\n", printedConfig, monitoringFile("rules.yaml")))
	command := prometheusCommand(t, program, "--config.file", config, "--storage.tsdb.path", filepath.Join(dir, "data"), "--web.listen-address", address)
	return prometheusServer{harness.Launch(t, enter(command)), t, address, &http.Client{Transport: &http.Transport{DialContext: dial}}}
}

func prometheusGet[Data any](p prometheusServer, path string) (Data, error) {
	p.RequireAlive()
	var answer struct {
		Data  Data
		Error string
	}
	response, err := p.client.Get("http://" + p.address + "/api/v1/" + path)
	if err != nil {
		return answer.Data, err
	}
	defer response.Body.Close()
	err = json.NewDecoder(response.Body).Decode(&answer)
	return answer.Data, harness.Unless(err == nil && answer.Error == "", "%s: %s (%v)", path, answer.Error, err)
}

// query returns the labels of each series in the result.
func (p prometheusServer) query(expression string) ([]map[string]string, error) {
	data, err := prometheusGet[struct {
		Result []struct{ Metric map[string]string }
	}](p, "query?query="+url.QueryEscape(expression))
	var all []map[string]string
	for _, series := range data.Result {
		all = append(all, series.Metric)
	}
	return all, err
}

// await waits until an expression has a result.
func (p prometheusServer) await(expression string) {
	p.t.Helper()
	harness.Eventually(p.t, expression, func() error {
		series, err := p.query(expression)
		return harness.Unless(len(series) > 0, "there is no such series (%v)", err)
	})
}

// awaitTargets waits until there are just so many targets in each job, all up.
func (p prometheusServer) awaitTargets(want map[string]int) {
	p.t.Helper()
	maps.DeleteFunc(want, func(_ string, count int) bool { return count == 0 })
	harness.Eventually(p.t, "every target to be up", func() error {
		data, err := prometheusGet[struct {
			ActiveTargets []struct {
				Labels                       struct{ Job string }
				ScrapeURL, Health, LastError string
			}
		}](p, "targets")
		found := map[string]int{}
		for _, target := range data.ActiveTargets {
			if found[target.Labels.Job]++; target.Health != "up" {
				return fmt.Errorf("%+v", target)
			}
		}
		up, _ := p.query("up == 1") // the scrape is stored by then
		return harness.Unless(maps.Equal(found, want) && len(up) == len(data.ActiveTargets), "the jobs are %v (%v)", found, err)
	})
}

// requireNothingDoubled fails if one process's series has come in by two targets.
func (p prometheusServer) requireNothingDoubled() {
	p.t.Helper()
	all, err := p.query(`{__name__=~".+", __name__!~"up|scrape_.+|ALERTS.*"}`)
	harness.Must(p.t, err)
	jobs := map[string]string{}
	for _, labels := range all {
		job := labels["job"]
		delete(labels, "job")
		delete(labels, "controller_group")
		series := fmt.Sprint(labels)
		if other, seen := jobs[series]; seen {
			p.t.Fatalf("%s is in both %s and %s", series, other, job)
		}
		jobs[series] = job
	}
	if !slices.ContainsFunc(all, func(labels map[string]string) bool { return strings.HasPrefix(labels["__name__"], "apiserver_") }) {
		p.t.Error("there is no series of the API server, so this check shows nothing")
	}
}
