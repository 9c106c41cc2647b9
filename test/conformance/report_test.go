//go:build system

package conformance

import (
	"encoding/xml"
	"os"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"

	"github.com/master/master/test/harness"
	"github.com/master/master/test/hosts"
)

// officialNames returns the names of the tests that make up conformance.
func officialNames(t *testing.T) (names []string) {
	content, err := os.ReadFile(hosts.KubernetesSource(t, "test/conformance/testdata/conformance.yaml"))
	harness.Must(t, err)
	var tests []struct{ CodeName string }
	harness.Must(t, yaml.Unmarshal(content, &tests))
	for _, test := range tests {
		names = append(names, test.CodeName)
	}
	return names
}

// readReport adds to statuses those of the tests that a JUnit report says were chosen.
func readReport(t *testing.T, path string, statuses map[string]string) {
	content, err := os.ReadFile(path)
	harness.Must(t, err)
	var report struct {
		Cases []struct {
			Name    string `xml:"name,attr"`
			Status  string `xml:"status,attr"`
			Skipped struct {
				Message string `xml:"message,attr"`
			} `xml:"skipped"`
		} `xml:"testsuite>testcase"`
	}
	harness.Must(t, xml.Unmarshal(content, &report))
	for _, c := range report.Cases {
		// A test that skips itself gives a reason, and one that was not chosen does not.
		if name, isTest := strings.CutPrefix(c.Name, "[It] "); isTest && c.Skipped.Message != "skipped" {
			statuses[name] = c.Status
		}
	}
}

// statusOf finds a test by its official name, to which a report adds labels.
func statusOf(name string, statuses map[string]string) string {
	for reported, status := range statuses {
		if strings.HasPrefix(reported, name) {
			return status
		}
	}
	return "not run"
}
