package scheduler

import (
	"k8s.io/kubernetes/pkg/scheduler/metrics/resources"

	"github.com/master/master/internal/telemetry/metrics"
)

// publishResources serves this scheduler's pods at /metrics/resources, until withdrawn.
func (i *instance) publishResources() (withdraw func()) {
	return metrics.PublishResources(resources.NewPodResourcesMetricsCollector(i.cfg.InformerFactory.Core().V1().Pods().Lister()))
}
