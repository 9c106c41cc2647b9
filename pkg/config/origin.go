package config

import "maps"

// Origins that are not a place in a file.
const (
	OriginDefault     = "default"
	OriginCommandLine = "command line"
)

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
