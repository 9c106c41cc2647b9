package configfile

import (
	"strings"

	"github.com/master/master/pkg/config"
)

// Origins says where a field of the configuration was set, as [config.Config.Origin]
// does. A component receives Origins and its own section instead of the whole
// configuration. A nil Origins treats every field as a default.
type Origins func(field string) string

// Of returns the origin of a field, such as "scheduler.configFile".
func (o Origins) Of(field string) string {
	if o == nil {
		return config.OriginDefault
	}
	return o(field)
}

// Arg returns the flag that a field implies.
func (o Origins) Arg(flag, value, field string) config.Arg {
	return config.Arg{Name: flag, Value: value, Origin: o.Of(field)}
}

// ClientArgs returns the flags that the client and Lease settings of a section
// imply. The empty section is the top level.
func (o Origins) ClientArgs(section string, client config.Client) config.Args {
	return client.AsArgs(func(field string) string { return o.Of(strings.TrimPrefix(section+"."+field, ".")) })
}
