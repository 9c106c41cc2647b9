package config

import "go.yaml.in/yaml/v3"

// args reads the forms that people bring: a map of values or of lists of them
// (OpenShift), a list of name and value (kubeadm), a list of NAME=VALUE (k3s).
func (d *decoder) args(node *yaml.Node, path string) Args {
	var args Args
	if node.Kind == yaml.MappingNode {
		for _, entry := range d.entries(node, path) {
			args = append(args, d.argValues(entry.key, entry.value, path)...)
		}
		return args
	}
	if !d.expect(node, yaml.SequenceNode, path, "a map of flag names to values, or a list of NAME=VALUE") {
		return nil
	}
	for _, item := range node.Content {
		args = append(args, d.argItem(resolveAlias(item), path)...)
	}
	return args
}

func (d *decoder) argItem(item *yaml.Node, path string) Args {
	if item.Kind == yaml.ScalarNode {
		arg, err := ParseArg(item.Value, d.at(item))
		return d.checked(item, path, arg, err)
	}
	fields := map[string]*yaml.Node{}
	for _, entry := range d.entries(item, path) {
		fields[entry.key.Value] = entry.value
	}
	name, value := fields["name"], fields["value"]
	if len(fields) != 2 || name == nil || value == nil {
		d.fail(item, path, "want NAME=VALUE, or the two keys name and value")
		return nil
	}
	return d.argValues(name, value, path)
}

func (d *decoder) argValues(name, values *yaml.Node, path string) Args {
	// A mistaken name may hold the value too, so it must not become part of a message.
	if _, err := newArg(name.Value, "", ""); err != nil {
		d.fail(name, path, err.Error())
		return nil
	}
	var args Args
	field := joinPath(path, name.Value)
	if len(itemsOf(values)) == 0 {
		d.fail(values, field, `has no value; write "" for an empty one, or remove it`)
	}
	for _, value := range itemsOf(values) {
		value = resolveAlias(value)
		if isNull(value) {
			d.fail(value, field, `has no value; write "" for an empty one, or remove it`)
		} else if d.expect(value, yaml.ScalarNode, field, "a value or a list of values") {
			arg, err := newArg(name.Value, value.Value, d.at(value))
			args = append(args, d.checked(name, path, arg, err)...)
		}
	}
	return args
}

func (d *decoder) checked(node *yaml.Node, path string, arg Arg, err error) Args {
	if err != nil {
		d.fail(node, path, err.Error())
		return nil
	}
	return Args{arg}
}
