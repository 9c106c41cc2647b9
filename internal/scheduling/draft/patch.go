package draft

import (
	"encoding/json"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
)

// operation is one step of a JSON Patch (RFC 6902).
type operation struct {
	Op    string `json:"op"`
	Path  string `json:"path"`
	Value any    `json:"value"`
}

// guardedPatch returns a JSON Patch that applies only if each value that it
// replaces is still as in original. A resourceVersion precondition would fail on
// every unrelated write, such as the scheduler's own updates of the pod's status.
// If repeat is set, the lists that the patch appends to must also be unchanged,
// because the first try may have been applied.
//
// To the API server, a test for null passes when the key is absent.
func guardedPatch(uid types.UID, original document, changes []change, repeat bool) ([]byte, error) {
	operations := []operation{{"test", "/metadata/uid", uid}}
	created, tested := sets.New[string](), sets.New[string]()
	for _, c := range changes {
		var parent any = original
		for depth := 1; depth < len(c.path); depth++ {
			path := pointer(c.path[:depth])
			if parent = child(parent, c.path[depth-1]); parent != nil || created.Has(path) {
				continue
			}
			var empty any = document{}
			if c.path[depth] == listEnd {
				empty = []any{}
			}
			created.Insert(path)
			operations = append(operations, operation{"test", path, nil}, operation{"add", path, empty})
		}
		path, verb := pointer(c.path), "replace"
		if c.from == nil {
			verb = "add"
		} else if c.to == nil {
			verb = "remove"
		}
		if !c.appends() {
			operations = append(operations, operation{"test", path, c.from})
		} else if list := pointer(c.path[:len(c.path)-1]); repeat && parent != nil && !tested.Has(list) {
			tested.Insert(list)
			operations = append(operations, operation{"test", list, parent})
		}
		operations = append(operations, operation{verb, path, c.to})
	}
	return json.Marshal(operations)
}

func child(parent any, step string) any {
	if list, ok := parent.([]any); ok {
		index, _ := strconv.Atoi(step) // diff enters a list only by an index that it has
		return list[index]
	}
	fields, _ := parent.(document)
	return fields[step]
}

var pointerEscapes = strings.NewReplacer("~", "~0", "/", "~1")

func pointer(path []string) string {
	var text strings.Builder
	for _, step := range path {
		text.WriteString("/" + pointerEscapes.Replace(step))
	}
	return text.String()
}
