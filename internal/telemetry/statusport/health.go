package statusport

import (
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"

	"github.com/master/master/internal/supervisor"
)

// live reports on the process only, because restarting the process would not fix a
// failing component.
func (s *Server) live(w http.ResponseWriter, _ *http.Request) {
	s.Statuses() // hangs, and so fails the probe, if the supervisor has deadlocked
	_, _ = io.WriteString(w, "ok\n")
}

func (s *Server) only(component string) func() []supervisor.Status {
	return func() []supervisor.Status {
		return slices.DeleteFunc(s.Statuses(), func(status supervisor.Status) bool { return status.Name != component })
	}
}

// readiness serves /readyz, and names each component that is not ready. The endpoint is
// unauthenticated, so it gives no error text.
type readiness func() []supervisor.Status

// ready is the process's readiness. A master that has split every component is ready with none.
func (s *Server) ready(w http.ResponseWriter, request *http.Request) {
	if s.AllSplit() {
		_, _ = io.WriteString(w, "ok\n")
		return
	}
	readiness(s.Statuses).ServeHTTP(w, request)
}

func (current readiness) ServeHTTP(w http.ResponseWriter, request *http.Request) {
	statuses := current()
	var lines strings.Builder
	ready := len(statuses) > 0
	for _, status := range statuses {
		if !status.State.Ready() {
			ready = false
			fmt.Fprintf(&lines, "[-]%s %s\n", status.Name, status.State)
		} else if request.URL.Query().Has("verbose") {
			fmt.Fprintf(&lines, "[+]%s %s\n", status.Name, status.State)
		}
	}
	if !ready {
		http.Error(w, lines.String()+"not ready", http.StatusServiceUnavailable)
		return
	}
	_, _ = io.WriteString(w, lines.String()+"ok\n")
}
