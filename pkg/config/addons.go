package config

// Addons configures the manifests that master applies.
type Addons struct{}

// Readiness configures what `master wait` waits for.
type Readiness struct{}

func (c *Config) setAddonDefaults() {}

func (v *validator) addons() {}
