package gpuextender

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	configv1 "k8s.io/kube-scheduler/config/v1"

	"github.com/master/master/internal/gpu/hami"
	"github.com/master/master/internal/profiles"
)

// AddTo makes a stock scheduler's configuration call the extender at url.
func AddTo(file *configv1.KubeSchedulerConfiguration, url string, tls configv1.ExtenderTLSConfig) error {
	if err := profiles.LeaveGPUsToExtender(file); err != nil {
		return err
	}
	managed := []configv1.ExtenderManagedResource{{Name: string(hami.ResourceCards)}}
	for _, name := range hami.Unadvertised {
		managed = append(managed, configv1.ExtenderManagedResource{Name: string(name)})
	}
	file.Extenders = append(file.Extenders, configv1.Extender{
		URLPrefix: url, EnableHTTPS: true, TLSConfig: &tls, HTTPTimeout: metav1.Duration{Duration: callTimeout},
		FilterVerb: filterVerb, PrioritizeVerb: prioritizeVerb, BindVerb: bindVerb,
		Weight: profiles.GPUWeight, NodeCacheCapable: true, ManagedResources: managed,
	})
	return nil
}
