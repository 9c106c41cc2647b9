// Package profiles reads a KubeSchedulerConfiguration and adds master's own
// plugins to it, for the scheduler and for the rebalancer, which must agree.
package profiles

import (
	"fmt"

	configv1 "k8s.io/kube-scheduler/config/v1"
	"k8s.io/kubernetes/pkg/scheduler/apis/config/scheme"

	"github.com/master/master/internal/userfile"
)

// ReadFile returns a file's settings without upstream's defaults. It treats no
// path, and a file with nothing in it, as no settings.
func ReadFile(path string) (*configv1.KubeSchedulerConfiguration, error) {
	empty := &configv1.KubeSchedulerConfiguration{}
	empty.SetGroupVersionKind(configv1.SchemeGroupVersion.WithKind("KubeSchedulerConfiguration"))
	if path == "" {
		return empty, nil
	}
	text, err := userfile.ReadCleanDocument(path)
	if err != nil || text == nil {
		return empty, err
	}
	decoded, kind, err := scheme.Codecs.UniversalDeserializer().Decode(text, nil, nil)
	typed, ok := decoded.(*configv1.KubeSchedulerConfiguration)
	if !ok && (kind == nil || *kind != empty.GroupVersionKind()) {
		// Upstream's error for this quotes the whole file.
		return nil, fmt.Errorf("%s must have apiVersion: %s and kind: %s", path, empty.APIVersion, empty.Kind)
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return typed, nil
}
