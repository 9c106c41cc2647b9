package harness

import (
	"io"
	"net/http"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"k8s.io/client-go/rest"
)

// Get asks the status port for a path, with the credentials of as, or with none
// when that is nil. It verifies the port against the cluster's CA.
func (m *Master) Get(path string, as *rest.Config) (code int, body string) {
	m.t.Helper()
	return m.GetFrom(m.StatusPort, path, as)
}

// GetFrom is Get for another port of the process.
func (m *Master) GetFrom(port int, path string, as *rest.Config) (code int, body string) {
	m.t.Helper()
	if as == nil {
		as = &rest.Config{TLSClientConfig: rest.TLSClientConfig{CAFile: filepath.Join(m.Dir, "pki", "serving-ca.crt")}}
	}
	client, err := rest.HTTPClientFor(as)
	Must(m.t, err)
	request, err := http.NewRequestWithContext(m.t.Context(), http.MethodGet, "https://"+Loopback(port)+path, nil)
	Must(m.t, err)
	response, err := client.Do(request)
	Must(m.t, err)
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	Must(m.t, err)
	return response.StatusCode, string(text)
}

// Series holds values by name and labels, written as in a scrape: name{a="b"}.
type Series map[string]float64

// ParseSeries reads a scrape, and fails the test if it has a series twice.
func ParseSeries(t testing.TB, scrape string) Series {
	t.Helper()
	all := Series{}
	for line := range strings.Lines(scrape) {
		if strings.HasPrefix(line, "#") {
			continue
		}
		space := strings.LastIndex(line, " ")
		value, err := strconv.ParseFloat(strings.TrimSpace(line[space+1:]), 64)
		Must(t, err)
		if _, repeated := all[line[:space]]; repeated {
			t.Errorf("a scrape has %s twice", line[:space])
		}
		all[line[:space]] = value
	}
	return all
}

// Sum adds up the series that begin with prefix, and reports whether there are any.
func (s Series) Sum(prefix string) (sum float64, found bool) {
	for series, value := range s {
		if strings.HasPrefix(series, prefix) {
			sum, found = sum+value, true
		}
	}
	return sum, found
}

// Scrape reads a path of the status port as the administrator.
func (m *Master) Scrape(path string) Series {
	m.t.Helper()
	code, body := m.Get(path, Config(m.t, m.AdminKubeconfig()))
	if code != http.StatusOK {
		m.t.Fatalf("%s: %d %s", path, code, body)
	}
	return ParseSeries(m.t, body)
}

// AwaitSeries waits until the series at path that begin with prefix add up to want.
func (m *Master) AwaitSeries(path, prefix string, want float64) {
	m.t.Helper()
	Eventually(m.t, prefix+" at "+path, func() error {
		sum, found := m.Scrape(path).Sum(prefix)
		return Unless(found && sum == want, "it is %v (found: %t), want %v", sum, found, want)
	})
}
