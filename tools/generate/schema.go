package main

import (
	"encoding/json"
	"reflect"
	"time"

	"k8s.io/kube-openapi/pkg/validation/spec"

	"github.com/master/master/pkg/config"
)

const durationPattern = `^(0|([0-9]*\.?[0-9]+(ns|us|µs|ms|s|m|h))+)$`

func jsonSchema(settings []setting) ([]byte, error) {
	root := sectionSchema(settings)
	root.Schema, root.Title = "http://json-schema.org/draft-04/schema#", config.Kind
	text, err := json.MarshalIndent(root, "", "  ")
	return append(text, '\n'), err
}

func ofType(types ...string) *spec.Schema {
	return &spec.Schema{SchemaProps: spec.SchemaProps{Type: types}}
}

func sectionSchema(settings []setting) *spec.Schema {
	section := ofType("object", "null")
	section.AdditionalProperties = &spec.SchemaOrBool{Allows: false}
	for _, s := range settings {
		section.SetProperty(s.key, *valueSchema(s.defaultValue.Type(), s.below).WithDescription(s.doc))
	}
	return section
}

func valueSchema(t reflect.Type, below []setting) *spec.Schema {
	switch {
	case t == reflect.TypeFor[config.Args]():
		return argsSchema()
	case t == reflect.TypeFor[time.Duration]():
		return &spec.Schema{SchemaProps: spec.SchemaProps{AnyOf: []spec.Schema{*ofType("string").WithPattern(durationPattern), *ofType("integer").WithEnum(0)}}}
	}
	switch t.Kind() {
	case reflect.Struct:
		return sectionSchema(below)
	case reflect.Pointer:
		return valueSchema(t.Elem(), below)
	case reflect.Slice:
		return spec.ArrayProperty(valueSchema(t.Elem(), below))
	case reflect.Map:
		return spec.MapProperty(valueSchema(t.Elem(), below))
	case reflect.Bool:
		return ofType("boolean")
	case reflect.Int:
		return ofType("integer")
	case reflect.Float32:
		return ofType("number")
	default:
		return ofType("string")
	}
}

func argsSchema() *spec.Schema {
	anyOf := func(choices ...spec.Schema) *spec.Schema {
		return &spec.Schema{SchemaProps: spec.SchemaProps{AnyOf: choices}}
	}
	scalar := ofType("string", "number", "boolean")
	values := anyOf(*scalar, *spec.ArrayProperty(scalar))
	pair := ofType("object").SetProperty("name", *ofType("string")).SetProperty("value", *values).WithRequired("name", "value")
	return anyOf(*spec.MapProperty(values), *spec.ArrayProperty(anyOf(*ofType("string"), *pair)))
}
