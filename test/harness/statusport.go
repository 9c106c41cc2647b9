package harness

import (
	"io"
	"net/http"
	"path/filepath"

	"k8s.io/client-go/rest"
)

// Get asks the status port for a path, with the credentials of as, or with none
// when that is nil. It verifies the port against the cluster's CA.
func (m *Master) Get(path string, as *rest.Config) (code int, body string) {
	m.t.Helper()
	if as == nil {
		as = &rest.Config{TLSClientConfig: rest.TLSClientConfig{CAFile: filepath.Join(m.Dir, "pki", "serving-ca.crt")}}
	}
	client, err := rest.HTTPClientFor(as)
	Must(m.t, err)
	request, err := http.NewRequestWithContext(m.t.Context(), http.MethodGet, "https://"+Loopback(m.StatusPort)+path, nil)
	Must(m.t, err)
	response, err := client.Do(request)
	Must(m.t, err)
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	Must(m.t, err)
	return response.StatusCode, string(text)
}
