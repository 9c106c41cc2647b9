package config

import (
	"maps"
	"time"
)

// Origins that are not a place in a file.
const (
	OriginDefault     = "default"
	OriginCommandLine = "command line"
)

// Default returns the configuration that an empty file stands for.
func Default() *Config {
	c := &Config{
		APIVersion:   APIVersion,
		Kind:         Kind,
		BindAddress:  "127.0.0.1",
		SecurePort:   6443,
		StatusPort:   8444,
		ServiceCIDRs: []string{"10.96.0.0/12"},
		PodCIDRs:     []string{"10.244.0.0/16"},
		Logging:      Logging{Format: "text"},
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

// Origin says where the field with a path such as "scheduler.configFile" was
// set: "FILE:LINE", [OriginCommandLine] or [OriginDefault].
func (c *Config) Origin(field string) string {
	if origin, ok := c.origins[field]; ok {
		return origin
	}
	return OriginDefault
}

// SetOrigin records where a field was set, for messages and `config view`.
func (c *Config) SetOrigin(field, origin string) {
	// A fresh map keeps shallow copies of c independent.
	origins := map[string]string{}
	maps.Copy(origins, c.origins)
	origins[field] = origin
	c.origins = origins
}

func joinPath(parent, field string) string {
	if parent == "" {
		return field
	}
	return parent + "." + field
}
