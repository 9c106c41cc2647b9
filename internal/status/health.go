package status

import (
	"fmt"
	"io"
	"net/http"
	"strings"
)

// live is about the process alone: restarting it would mend no component.
func (s Server) live(w http.ResponseWriter, _ *http.Request) {
	s.Statuses() // hangs, and so fails the probe, if the supervisor has deadlocked
	_, _ = io.WriteString(w, "ok\n")
}

// ready names each component that is not ready. Anyone may ask, so it gives no
// error text.
func (s Server) ready(w http.ResponseWriter, request *http.Request) {
	statuses := s.Statuses()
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
