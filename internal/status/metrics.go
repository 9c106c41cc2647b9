package status

import (
	"errors"
	"net/http"
	"slices"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	dto "github.com/prometheus/client_model/go"
	"k8s.io/component-base/metrics/legacyregistry"
)

func metricsHandler() http.Handler {
	return promhttp.HandlerFor(prometheus.GathererFunc(gather), promhttp.HandlerOpts{ErrorHandling: promhttp.ContinueOnError})
}

// gather joins Kubernetes' registry and etcd's, which both describe the Go runtime.
func gather() ([]*dto.MetricFamily, error) {
	families, kubernetesErr := legacyregistry.DefaultGatherer.Gather()
	etcd, etcdErr := prometheus.DefaultGatherer.Gather()
	seen := map[string]bool{}
	for _, family := range families {
		seen[family.GetName()] = true
	}
	etcd = slices.DeleteFunc(etcd, func(family *dto.MetricFamily) bool { return seen[family.GetName()] })
	return append(families, etcd...), errors.Join(kubernetesErr, etcdErr)
}
