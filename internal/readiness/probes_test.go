package readiness

import (
	"encoding/pem"
	"errors"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/master/master/pkg/config"
)

func TestSocketThatOnlyListensDoesNotAnswer(t *testing.T) {
	t.Parallel()
	path := filepath.Join(t.TempDir(), "s")
	listener, err := net.Listen("unix", path)
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	if err := checkSocket(t.Context(), path); !errors.Is(err, errSilent) {
		t.Errorf("got %v", err)
	}
}

func TestGatesThatNeedNoCluster(t *testing.T) {
	t.Parallel()
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		if request.URL.Path == "/moved" {
			http.Redirect(w, request, "/", http.StatusFound)
		}
	}))
	defer server.Close()
	ca := filepath.Join(t.TempDir(), "ca.crt")
	if err := os.WriteFile(ca, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}), 0o600); err != nil {
		t.Fatal(err)
	}
	address := server.Listener.Addr().String()
	for gate, want := range map[config.Gate]string{
		{URL: server.URL, CAFile: config.Path(ca)}:            "",
		{URL: server.URL + "/moved", CAFile: config.Path(ca)}: "302",
		{URL: "https://ada:sesame@" + address + "/?sesame"}:   "unknown authority",
		{TCP: address}: "",
		{Nodes: 1}:     "no API server",
	} {
		missing, err := checker{Checks: []config.Gate{gate}}.missing(t.Context())
		if got := strings.Join(missing, ""); err != nil || (got == "") != (want == "") || !strings.Contains(got, want) || strings.Contains(got, "sesame") {
			t.Errorf("%+v: got %q, %v; want %q", gate, got, err, want)
		}
	}
	server.Close()
	if checkTCP(t.Context(), address) == nil {
		t.Error("a closed port passes")
	}
}
