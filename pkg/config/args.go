package config

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode"
)

// Arg is one flag of an upstream program. Its value is kept exactly as typed.
type Arg struct {
	// Name has no leading dashes.
	Name  string `json:"name" yaml:"name"`
	Value string `json:"value" yaml:"value"`
	// Origin says where the value came from; see [Config.Origin].
	Origin string `json:"origin" yaml:"-"`
}

// ParseArg reads NAME=VALUE, with or without leading dashes. A bare NAME means
// NAME=true.
func ParseArg(text, origin string) (Arg, error) {
	name, value, hasValue := strings.Cut(text, "=")
	if !hasValue {
		value = "true"
	}
	return newArg(name, value, origin)
}

func newArg(name, value, origin string) (Arg, error) {
	name = strings.TrimLeft(strings.TrimSpace(name), "-")
	if name == "" {
		return Arg{}, errors.New("a flag has no name; write NAME=VALUE")
	}
	if end := strings.IndexFunc(name, func(r rune) bool { return strings.ContainsRune("=:@", r) || unicode.IsSpace(r) }); end >= 0 {
		// What follows is probably the value, which may be a secret.
		return Arg{}, fmt.Errorf("%q is not a flag name; write NAME=VALUE", name[:end]+" ...")
	}
	// Upstream accepts either separator; one spelling lets layers be compared.
	return Arg{Name: strings.ReplaceAll(name, "_", "-"), Value: value, Origin: origin}, nil
}

// String returns the argument as upstream receives it.
func (a Arg) String() string { return "--" + a.Name + "=" + a.Value }

// Args is an ordered list of flags, in which a name may repeat.
type Args []Arg

// Override returns the arguments of a followed by stronger. Every name in stronger
// is first removed from a, because upstream's list flags would merge both values.
func (a Args) Override(stronger Args) Args {
	return append(a.Without(stronger.names()...), stronger...)
}

// Without returns the arguments that have none of the names.
func (a Args) Without(names ...string) Args {
	return slices.DeleteFunc(slices.Clone(a), func(arg Arg) bool { return slices.Contains(names, arg.Name) })
}

// Only returns the arguments that have one of the names.
func (a Args) Only(names ...string) Args {
	return slices.DeleteFunc(slices.Clone(a), func(arg Arg) bool { return !slices.Contains(names, arg.Name) })
}

// Last returns the last argument with the name, which is the one that counts
// for a flag with a single value.
func (a Args) Last(name string) (Arg, bool) {
	for _, arg := range slices.Backward(a) {
		if arg.Name == name {
			return arg, true
		}
	}
	return Arg{}, false
}

func (a Args) names() []string {
	names := make([]string, len(a))
	for i, arg := range a {
		names[i] = arg.Name
	}
	return names
}
