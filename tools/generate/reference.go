package main

import (
	"bytes"
	"fmt"
	"reflect"
	"strings"
	"time"

	"github.com/master/master/pkg/config"
)

const preamble = `# Configuration reference

<!-- Written by "make generate" from the types in pkg/config. -->

Every setting of the [configuration file](configuration.md). For an editor, there is a
[JSON Schema](../deploy/master.schema.json).
`

func reference(settings []setting) []byte {
	page := bytes.NewBufferString(preamble)
	writeSection(page, "", "", settings)
	return page.Bytes()
}

func writeSection(page *bytes.Buffer, path, doc string, settings []setting) {
	if path != "" {
		fmt.Fprintf(page, "\n## %s\n\n%s\n", path, doc)
	}
	fmt.Fprint(page, "\n| key | type | default | meaning |\n|---|---|---|---|\n")
	var sections []setting
	for _, s := range settings {
		switch shared := s.key == "clientConnection" || s.key == "leaderElection"; {
		case shared && path != "":
			fmt.Fprintf(page, "| `%s` | section | | as [at the top level](#%s), for this component |\n", s.key, strings.ToLower(s.key))
		case s.below != nil:
			sections = append(sections, s)
		default:
			fmt.Fprintf(page, "| `%s` | %s | %s | %s |\n", s.key, typeName(s.defaultValue.Type()), defaultText(s.defaultValue), strings.TrimPrefix(s.doc, "`"+s.key+"` "))
		}
	}
	for _, s := range sections {
		below := strings.TrimPrefix(path+"."+s.key, ".")
		if s.defaultValue.Kind() == reflect.Slice {
			below += "[]"
		}
		writeSection(page, below, s.doc, s.below)
	}
}

func typeName(t reflect.Type) string {
	switch t {
	case reflect.TypeFor[config.Args]():
		return "flags"
	case reflect.TypeFor[config.Path]():
		return "path"
	case reflect.TypeFor[time.Duration]():
		return "duration"
	}
	switch t.Kind() {
	case reflect.Slice:
		return "list"
	case reflect.Map:
		return "map"
	default:
		return valueSchema(t, nil).Type[0]
	}
}

func defaultText(defaultValue reflect.Value) string {
	if defaultValue.IsZero() {
		return ""
	}
	return fmt.Sprintf("`%v`", defaultValue)
}
