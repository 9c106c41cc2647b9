package scheduler

import (
	componentconfig "k8s.io/component-base/config"
	componentv1alpha1 "k8s.io/component-base/config/v1alpha1"
	configv1 "k8s.io/kube-scheduler/config/v1"
)

// StockConfig returns the configuration file at path, if there is one, with the
// client settings that the stock kube-scheduler would ignore as flags.
func StockConfig(path string, connection componentconfig.ClientConnectionConfiguration) (*configv1.KubeSchedulerConfiguration, error) {
	file, err := readConfigFile(path)
	if err != nil {
		return nil, err
	}
	file.ClientConnection = componentv1alpha1.ClientConnectionConfiguration(connection)
	return &file.KubeSchedulerConfiguration, nil
}
