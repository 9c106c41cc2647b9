package e2e

import (
	"io/fs"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/master/master/internal/scheduling/profiles"
	"github.com/master/master/test/harness"
)

const (
	routesRecord  = "testdata/promised-routes.txt"
	metricsRecord = "testdata/promised-metrics.txt"
)

var (
	routeInSource  = regexp.MustCompile(`\.Handle(?:Func)?\("([^"]+)",`)
	familyInSource = regexp.MustCompile(`(?:Name:\s+|NewDesc\(\s*|leaderStatus = )"([a-z]+(?:_[a-z0-9]+)+)"`)
)

// routes lists the routes of master's own ports.
func routes(t *testing.T) (lines []string) {
	for port, file := range map[string]string{
		"status":       "internal/telemetry/statusport/status.go",
		"stock":        "internal/telemetry/statusport/stock.go",
		"gpu-extender": "internal/components/gpuextender/routes.go",
	} {
		text, err := os.ReadFile(filepath.Join(harness.Root(), file))
		harness.Must(t, err)
		for _, match := range routeInSource.FindAllStringSubmatch(string(text), -1) {
			lines = append(lines, port+": "+match[1])
		}
	}
	for _, verb := range []string{profiles.FilterVerb, profiles.PrioritizeVerb, profiles.BindVerb} {
		lines = append(lines, "gpu-extender: POST /"+verb)
	}
	return lines
}

// metricFamilies lists the families that master's own code declares.
func metricFamilies(t *testing.T) (names []string) {
	for _, top := range []string{"internal", "pkg"} {
		root := os.DirFS(filepath.Join(harness.Root(), top))
		harness.Must(t, fs.WalkDir(root, ".", func(path string, _ fs.DirEntry, err error) error {
			if err != nil || !strings.HasSuffix(path, ".go") || strings.HasSuffix(path, "_test.go") {
				return err
			}
			text, err := fs.ReadFile(root, path)
			if strings.Contains(string(text), "client_golang/prometheus") {
				for _, match := range familyInSource.FindAllSubmatch(text, -1) {
					names = append(names, string(match[1]))
				}
			}
			return err
		}))
	}
	return names
}

// checkPromisesAreServed ties the records, which come from the source, to a running process.
func checkPromisesAreServed(t *testing.T, m monitored) {
	admin, ports := harness.Config(t, m.AdminKubeconfig()), map[string]int{"status": m.StatusPort, "stock": m.schedulerPort}
	for _, line := range slices.Sorted(maps.Keys(readRecord(t, routesRecord))) {
		if port, route, _ := strings.Cut(line, ": "); ports[port] != 0 {
			path := strings.NewReplacer("GET ", "", "{view}", "scheduler").Replace(route)
			if code, body := m.GetFrom(ports[port], path+"?seconds=1", admin); code != http.StatusOK {
				t.Errorf("%s: %d %s", line, code, body)
			}
		}
	}
	promised := readRecord(t, metricsRecord)
	_, scrape := m.Get("/metrics", admin)
	for _, match := range regexp.MustCompile(`(?m)^# TYPE (master_\w+)`).FindAllStringSubmatch(scrape, -1) {
		if !promised.Has(match[1]) {
			t.Errorf("%s is served, and is not in %s", match[1], metricsRecord)
		}
	}
}
