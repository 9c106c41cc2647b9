package plane

import (
	"maps"
	"path/filepath"
	"reflect"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/master/master/internal/upstream/flags"
	"github.com/master/master/pkg/config"
)

// configRecord turns a configuration into the file that snapshots carry: what
// differs from the defaults, flags included, with every path absolute. The YAML
// library's encoder would drop a zero that replaces a default.
type configRecord struct {
	// inputs are the files that components read, as their settings name them.
	inputs []string
	files  map[string]bool
	err    error
}

// recordConfig returns that file, and the files and directories that it refers to.
func (p *Plane) recordConfig() (text []byte, files []string, err error) {
	r := &configRecord{files: map[string]bool{}}
	for _, part := range p.Parts {
		_, inputs, _ := part.Describe() // a component's mistake is reported by its attempts
		r.inputs = append(r.inputs, inputs...)
	}
	for _, file := range append([]string{p.Given.File()}, r.inputs...) {
		r.refer(file)
	}
	cfg, defaults := *p.Given, config.Default()
	// A restored master is a single one, and older snapshots are not part of a new one.
	cfg.Etcd.JoinFile, defaults.APIVersion, defaults.Kind = "", "", ""
	root := r.encode(reflect.ValueOf(cfg), reflect.ValueOf(*defaults))
	delete(r.files, p.SnapshotDirectory())
	if r.err != nil {
		return nil, nil, r.err
	}
	root.HeadComment = "The configuration as master last ran it, flags included."
	text, err = yaml.Marshal(root)
	return text, slices.Sorted(maps.Keys(r.files)), err
}

// SnapshotDirectory is where the process's snapshots go. Empty means the default.
func (p *Plane) SnapshotDirectory() string { return absolute(string(p.Config.Snapshots.Directory)) }

func absolute(path string) string {
	if full, err := filepath.Abs(path); err == nil && path != "" {
		return full
	}
	return path
}

func (r *configRecord) refer(path string) string {
	if path = absolute(path); path != "" {
		r.files[path] = true
	}
	return path
}

func (r *configRecord) encode(value, standard reflect.Value) *yaml.Node {
	switch typed := value.Interface().(type) {
	case config.Path:
		return r.leaf(r.refer(string(typed)))
	case config.Args:
		args := slices.Clone(typed)
		for i, arg := range args {
			if len(flags.Files(args[i:i+1])) > 0 || slices.Contains(r.inputs, arg.Value) {
				args[i].Value = r.refer(arg.Value)
			}
		}
		return r.leaf(args)
	}
	switch value.Kind() {
	case reflect.Struct:
		return r.structure(value, standard)
	case reflect.Slice:
		list := &yaml.Node{Kind: yaml.SequenceNode}
		for _, item := range value.Seq2() {
			list.Content = append(list.Content, r.encode(item, reflect.Zero(item.Type())))
		}
		return list
	default:
		return r.leaf(value.Interface())
	}
}

func (r *configRecord) structure(value, standard reflect.Value) *yaml.Node {
	mapping := &yaml.Node{Kind: yaml.MappingNode}
	for _, field := range reflect.VisibleFields(value.Type()) {
		name, _, _ := strings.Cut(field.Tag.Get("yaml"), ",")
		if name == "" || name == "-" {
			continue
		}
		if own, usual := value.FieldByIndex(field.Index), standard.FieldByIndex(field.Index); !reflect.DeepEqual(own.Interface(), usual.Interface()) {
			mapping.Content = append(mapping.Content, r.leaf(name), r.encode(own, usual))
		}
	}
	return mapping
}

func (r *configRecord) leaf(value any) *yaml.Node {
	node := new(yaml.Node)
	if err := node.Encode(value); err != nil {
		r.err = err
	}
	return node
}
