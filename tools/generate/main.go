// Command generate writes the configuration's reference and JSON Schema from the
// types in pkg/config. Run it at the top of the repository.
package main

import (
	"log"
	"os"
)

func main() {
	files, err := generate(".")
	if err != nil {
		log.Fatal(err)
	}
	for path, content := range files {
		if err := os.WriteFile(path, content, 0o644); err != nil {
			log.Fatal(err)
		}
	}
}

// generate returns the files by their paths below root.
func generate(root string) (map[string][]byte, error) {
	settings, err := describeConfig(root)
	if err != nil {
		return nil, err
	}
	schema, err := jsonSchema(settings)
	return map[string][]byte{"deploy/master.schema.json": schema, "docs/reference.md": reference(settings)}, err
}
