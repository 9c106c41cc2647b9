package config

// Controllers configures upstream's controllers.
type Controllers struct {
	Client `yaml:",inline"`
	// Args are flags of kube-controller-manager.
	Args Args `yaml:"args,omitempty"`
}
