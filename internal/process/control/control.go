// Package control is how master's commands talk to a running process: HTTP
// over a socket in the data directory, which only the directory's owner can reach.
package control

import (
	"context"
	"encoding/json"
	"errors"
	"io/fs"
	"net"
	"net/http"
	"os"
	"time"

	"github.com/master/master/internal/storage/datadir"
	"github.com/master/master/internal/supervisor"
	"github.com/master/master/internal/telemetry/leaders"
)

const socketName = "control"

// Report is what `master status` prints.
type Report struct {
	PID        int                 `json:"pid"`
	Kubernetes string              `json:"kubernetesVersion"`
	Components []supervisor.Status `json:"components"`
	// AllSplit is set if every component runs in a split unit, so Components stays empty.
	AllSplit bool `json:"allSplit,omitempty"`
	// Leaders has the components that work under a Lease, and the scheduler and the
	// controllers wherever they run.
	Leaders []leaders.Leader `json:"leaders,omitempty"`
	// StatusAddress is where other hosts reach the status port.
	StatusAddress string `json:"statusAddress"`
	// Problems are what is wrong with the process itself, such as a refused reload.
	Problems []string `json:"problems,omitempty"`
}

// Listen opens the socket. The caller must hold the directory's lock.
func Listen(ctx context.Context, dir datadir.Dir) (net.Listener, error) {
	if err := os.Remove(dir.SocketPath(socketName)); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	address, err := dir.SocketAddress(socketName)
	if err != nil {
		return nil, err
	}
	return new(net.ListenConfig).Listen(ctx, "unix", address)
}

// Serve answers commands on the routes of mux until ctx ends.
func Serve(ctx context.Context, listener net.Listener, mux *http.ServeMux) error {
	server := &http.Server{Handler: mux, ReadHeaderTimeout: 10 * time.Second}
	defer context.AfterFunc(ctx, func() { server.Close() })()
	if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	return nil
}

// Handle adds a route that answers with JSON, or refuses with its error.
func Handle[Answer any](mux *http.ServeMux, pattern string, answer func(*http.Request) (Answer, error)) {
	mux.HandleFunc(pattern, func(w http.ResponseWriter, request *http.Request) {
		result, err := answer(request)
		if err != nil {
			http.Error(w, err.Error(), http.StatusBadRequest)
			return
		}
		_ = json.NewEncoder(w).Encode(result) // fails only if the caller has gone
	})
}
