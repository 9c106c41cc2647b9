package config

import (
	"time"
)

// Default returns the configuration that an empty file stands for.
func Default() *Config {
	c := &Config{
		APIVersion:    APIVersion,
		Kind:          Kind,
		BindAddress:   "127.0.0.1",
		SecurePort:    6443,
		StatusPort:    8444,
		ServiceCIDRs:  []string{"10.96.0.0/12"},
		PodCIDRs:      []string{"10.244.0.0/16"},
		ClusterDomain: "cluster.local",
		Logging:       Logging{Format: "text"},
		Supervisor: Supervisor{
			InitialBackoff:   250 * time.Millisecond,
			MaxBackoff:       15 * time.Second,
			StartTimeout:     2 * time.Minute,
			UnhealthyTimeout: time.Minute,
		},
		NamespaceSecurity: NamespaceSecurity{UIDRange: "1000000000-1999999999/10000", ReuseAfter: time.Hour},
	}
	c.setStorageDefaults()
	c.setSchedulingDefaults()
	return c
}
