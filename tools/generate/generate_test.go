package main

import (
	"bytes"
	"encoding/json"
	"os"
	"path/filepath"
	"regexp"
	"testing"

	"k8s.io/kube-openapi/pkg/validation/spec"
	"k8s.io/kube-openapi/pkg/validation/strfmt"
	"k8s.io/kube-openapi/pkg/validation/validate"
	"sigs.k8s.io/yaml"

	"github.com/master/master/pkg/config"
)

const root = "../.."

func TestGeneratedFilesAreCurrent(t *testing.T) {
	files, err := generate(root)
	if err != nil {
		t.Fatal(err)
	}
	for path, want := range files {
		if got, _ := os.ReadFile(filepath.Join(root, path)); !bytes.Equal(got, want) {
			t.Errorf("%s is stale; run make generate", path)
		}
	}
}

func TestSchemaAgreesWithTheLoader(t *testing.T) {
	var schema spec.Schema
	if text, err := os.ReadFile(filepath.Join(root, "deploy", "master.schema.json")); err != nil || json.Unmarshal(text, &schema) != nil {
		t.Fatal("cannot read the schema", err)
	}
	cases := map[string]bool{
		"scheduler: {args: [a=b, {name: c, value: 1}]}": true, "apiserver: {args: {a: [1, x]}}": true, "snapshots: {interval: 0}": true,
		"schedular: {}": false, "supervisor: {maxBackoff: 15}": false, "securePort: [1]": false, "controllers: {groups: [{namr: a}]}": false,
	}
	// The example configuration files in the docs must be valid too.
	pages, _ := filepath.Glob(filepath.Join(root, "docs", "*.md"))
	for _, path := range append(pages, filepath.Join(root, "README.md")) {
		page, _ := os.ReadFile(path)
		for _, block := range regexp.MustCompile("(?s)```yaml\n((\\w+):.*?)```").FindAllSubmatch(page, -1) {
			_, isOurs := schema.Properties[string(block[2])]
			if isOurs && (!bytes.Contains(block[1], []byte("apiVersion:")) || bytes.Contains(block[1], []byte(config.APIVersion))) {
				cases[string(block[1])] = true
			}
		}
	}
	for text, want := range cases {
		var document map[string]any
		path := filepath.Join(t.TempDir(), "master.yaml")
		if yaml.Unmarshal([]byte(text), &document) != nil || os.WriteFile(path, []byte(text), 0o600) != nil {
			t.Fatalf("cannot use %s", text)
		}
		_, loadErr := config.Load(path)
		if schemaErr := validate.AgainstSchema(&schema, document, strfmt.Default); (schemaErr == nil) != want || (loadErr == nil) != want {
			t.Errorf("%s\nshould be valid: %t. The schema says %v, and the loader %v", text, want, schemaErr, loadErr)
		}
	}
}
