package importer

import (
	"cmp"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/master/master/internal/files/userfile"
	"github.com/master/master/internal/upstream/globals"
	"github.com/master/master/pkg/config"
)

// source is one document that is being converted to settings. It records which
// fields have been read, so that the rest can be reported as omitted.
type source struct {
	*conversion
	root *yaml.Node
	seen map[string]bool
	// fileOf names the file of each top-level key, if the document is merged from several.
	fileOf map[string]string
}

func keysInOrder(byKey map[string]yaml.Node) []string {
	return slices.SortedFunc(maps.Keys(byKey), func(a, b string) int {
		return slices.Compare([]int{byKey[a].Line, byKey[a].Column}, []int{byKey[b].Line, byKey[b].Column})
	})
}

// take returns the value at a dotted path, or nil if there is none.
func (s source) take(path string) *yaml.Node {
	node := s.root
	for key := range strings.SplitSeq(path, ".") {
		child, found := userfile.Children(node)[key]
		if !found {
			return nil
		}
		node = &child
	}
	if s.seen[path] = true; node.ShortTag() == "!!null" {
		return nil
	}
	return node
}

func (s source) place(node *yaml.Node, path string) string {
	key, _, _ := strings.Cut(path, ".")
	return fmt.Sprintf("%s:%d: %s", cmp.Or(s.fileOf[key], s.file), node.Line, path)
}

// carry sets master's field from the value at path, if there is one.
func carry[T any](s source, path, field string, set func(*config.Config, T)) {
	node := s.take(path)
	if node == nil || node.Kind == yaml.ScalarNode && node.Value == "" {
		return
	}
	place := s.place(node, path)
	var value T
	// A quoted scalar is retried without its quotes, so that "300" decodes as a number.
	if node.Decode(&value) != nil && (node.Kind != yaml.ScalarNode || (&yaml.Node{Kind: yaml.ScalarNode, Value: node.Value}).Decode(&value) != nil) {
		s.omit(place, "its value is not of the expected form")
		return
	}
	s.addField(place, field, func(cfg *config.Config) { set(cfg, value) })
}

func (s source) addField(place, field string, set func(*config.Config)) {
	s.settings = append(s.settings, setting{place: place, apply: func(cfg *config.Config) {
		cfg.SetOrigin(field, place)
		set(cfg)
	}})
}

// carryFile is carry for a file name, which is relative to the source.
func (s source) carryFile(path, field string, target func(*config.Config) *config.Path) {
	carry(s, path, field, func(cfg *config.Config, name string) {
		if !filepath.IsAbs(name) {
			name = filepath.Join(s.dir, name)
		}
		*target(cfg) = config.Path(name)
	})
}

// refuse reports the value at path as omitted, unless it is one of same, which
// match what master does anyway.
func (s source) refuse(path, reason string, same ...string) {
	if node := s.take(path); node != nil && !slices.Contains(same, node.Value) {
		s.omit(s.place(node, path), reason)
	}
}

type argsOf func(*config.Config) *config.Args

func apiserverArgs(cfg *config.Config) *config.Args   { return &cfg.APIServer.Args }
func controllersArgs(cfg *config.Config) *config.Args { return &cfg.Controllers.Args }
func schedulerArgs(cfg *config.Config) *config.Args   { return &cfg.Scheduler.Args }
func etcdArgs(cfg *config.Config) *config.Args        { return &cfg.Etcd.Args }

// carryArgs reads flags from a map of values or lists, or a list of name and value.
func (s source) carryArgs(path string, target argsOf) {
	node := s.take(path)
	if node == nil {
		return
	}
	if byName := userfile.Children(node); byName != nil {
		for _, name := range keysInOrder(byName) {
			s.carryValues(path, name, byName[name], target)
		}
		return
	}
	if node.Kind != yaml.SequenceNode {
		s.omit(s.place(node, path), "want a map or a list of flags, each named once")
		return
	}
	for _, item := range node.Content {
		if pair := userfile.Children(item); pair["name"].Value == "" {
			s.omit(s.place(item, path), "want the keys name and value")
		} else {
			value := pair["value"]
			value.Line = item.Line
			s.carryValues(path, pair["name"].Value, value, target)
		}
	}
}

func (s source) carryValues(path, name string, node yaml.Node, target argsOf) {
	place := s.place(&node, path+"."+name)
	values := []string{node.Value}
	if node.Kind != yaml.ScalarNode && node.Decode(&values) != nil || len(values) == 0 || node.ShortTag() == "!!null" {
		s.omit(place, "want a value or a list of values")
		return
	}
	var args config.Args
	for _, value := range values {
		arg, err := config.ParseArg(name+"="+value, place)
		if err != nil {
			s.omit(place, err.Error())
			return
		}
		args = append(args, arg)
	}
	if args[0].Name == "feature-gates" && !strings.HasPrefix(path, "etcd") {
		s.carryGates(place, strings.Join(values, ","))
		return
	}
	if strings.HasSuffix(args[0].Name, "-admission-plugins") {
		// Each plugin is a separate setting, so that dropping a removed plugin keeps the others.
		for plugin := range strings.SplitSeq(strings.Join(values, ","), ",") {
			s.addArgs(config.Args{{Name: args[0].Name, Value: plugin, Origin: place + " " + plugin}}, target)
		}
		return
	}
	s.addArgs(args, target)
}

func (s source) addArgs(args config.Args, target argsOf) {
	s.settings = append(s.settings, setting{args[0].Origin, args[0].Name, func(cfg *config.Config) { *target(cfg) = append(*target(cfg), args...) }})
}

// carryGates checks each feature gate separately, because old files name gates
// that have been removed.
func (s source) carryGates(place, list string) {
	for pair := range strings.FieldsFuncSeq(list, func(r rune) bool { return r == ',' || r == ' ' }) {
		gate, value, _ := strings.Cut(pair, "=")
		enabled := slices.Contains([]string{"true", "t", "1"}, strings.ToLower(value))
		if err := globals.Check(config.Args{{Name: "feature-gates", Value: pair, Origin: place}}); err != nil {
			s.omit(place+" "+pair, strings.TrimPrefix(err.Error(), place+": "))
		} else if other, set := s.gates[gate]; set && other != enabled {
			s.omit(place+" "+pair, "another component sets this feature gate to the opposite value, and feature gates apply to the whole process")
		} else {
			s.gates[gate] = enabled
		}
	}
}

// omitRest lists the fields below path that nothing has looked at.
func (s source) omitRest(node *yaml.Node, path string) {
	byKey := userfile.Children(node)
	if byKey == nil && path != "" {
		s.omit(s.place(node, path), "master has no such setting")
	}
	for _, key := range keysInOrder(byKey) {
		if below, child := strings.TrimPrefix(path+"."+key, "."), byKey[key]; !s.seen[below] {
			s.omitRest(&child, below)
		}
	}
}
