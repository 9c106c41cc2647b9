package statusport

import (
	"fmt"
	"net/http"
	"slices"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"k8s.io/component-base/metrics/legacyregistry"

	"github.com/master/master/internal/files/suggest"
)

func (s *Server) view(name string) http.Handler { return expose(s.Metrics.Gatherer(name)) }

func (s *Server) stockView(name string) http.Handler {
	return s.whileReady(name, s.Metrics.StockGatherer(name))
}

// byView serves the view that the path names.
func (s *Server) byView(handler func(view string) http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		view, views := request.PathValue("view"), s.Metrics.Views()
		if !slices.Contains(views, view) {
			// Return 404 instead of an empty page, so that Prometheus reports the target of a moved
			// component as down.
			http.Error(w, fmt.Sprintf("this process does not run %q%s", view, suggest.Among(view, views)), http.StatusNotFound)
			return
		}
		handler(view).ServeHTTP(w, request)
	})
}

func expose(gatherer prometheus.Gatherer) http.Handler {
	// One failing collector must not hide the other metrics.
	return promhttp.HandlerFor(gatherer, promhttp.HandlerOpts{ErrorHandling: promhttp.ContinueOnError, ProcessStartTime: legacyregistry.GetProcessStart()})
}
