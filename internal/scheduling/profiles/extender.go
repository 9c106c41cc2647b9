package profiles

import (
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	configv1 "k8s.io/kube-scheduler/config/v1"

	"github.com/master/master/internal/scheduling/gpu/hami"
)

// The verbs of the GPU extender, which are also its paths.
const (
	FilterVerb     = "filter"
	PrioritizeVerb = "prioritize"
	BindVerb       = "bind"
)

// ExtenderTimeout is how long the scheduler waits for an answer of the GPU extender.
const ExtenderTimeout = 30 * time.Second

// AddGPUExtender makes a stock scheduler's configuration call the GPU extender at url.
func AddGPUExtender(file *configv1.KubeSchedulerConfiguration, url string, tls configv1.ExtenderTLSConfig) error {
	if err := leaveGPUsToExtender(file); err != nil {
		return err
	}
	managed := []configv1.ExtenderManagedResource{{Name: string(hami.ResourceCards)}}
	for _, name := range hami.Unadvertised {
		managed = append(managed, configv1.ExtenderManagedResource{Name: string(name)})
	}
	file.Extenders = append(file.Extenders, configv1.Extender{
		URLPrefix: url, EnableHTTPS: true, TLSConfig: &tls, HTTPTimeout: metav1.Duration{Duration: ExtenderTimeout},
		FilterVerb: FilterVerb, PrioritizeVerb: PrioritizeVerb, BindVerb: BindVerb,
		Weight: gpuWeight, NodeCacheCapable: true, ManagedResources: managed,
	})
	return nil
}
