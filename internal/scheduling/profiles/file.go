// Package profiles reads a KubeSchedulerConfiguration and adds master's own
// plugins to it, for the scheduler and for the rebalancer, which must agree.
package profiles

import (
	"fmt"
	"reflect"

	configv1 "k8s.io/kube-scheduler/config/v1"
	"k8s.io/kubernetes/pkg/scheduler/apis/config/scheme"

	"github.com/master/master/internal/files/userfile"
)

var shape = userfile.Shape{
	APIVersion: configv1.SchemeGroupVersion.String(), Kind: "KubeSchedulerConfiguration",
	Type: reflect.TypeFor[configv1.KubeSchedulerConfiguration](),
	ArgsOf: func(plugin string) reflect.Type {
		return scheme.Scheme.KnownTypes(configv1.SchemeGroupVersion)[plugin+"Args"]
	},
}

// ReadFile returns a file's settings without upstream's defaults. It treats no
// path, and a file with nothing in it, as no settings.
func ReadFile(path string) (*configv1.KubeSchedulerConfiguration, error) {
	settings := &configv1.KubeSchedulerConfiguration{}
	settings.APIVersion, settings.Kind = shape.APIVersion, shape.Kind
	if path == "" {
		return settings, nil
	}
	data, err := shape.Read(path)
	if err != nil || data == nil {
		return settings, err
	}
	if _, _, err := scheme.Codecs.UniversalDeserializer().Decode(data, nil, settings); err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return settings, nil
}
