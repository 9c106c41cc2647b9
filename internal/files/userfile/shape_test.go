package userfile

import (
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func TestShapeNamesEveryMistakeWithItsLine(t *testing.T) {
	type plugin struct {
		Name string    `json:"name"`
		Args *struct{} `json:"args"`
	}
	type format struct {
		metav1.TypeMeta
		Wait    metav1.Duration `json:"wait"`
		Enabled *bool           `json:"enabled"`
		Plugins []plugin        `json:"plugins"`
	}
	shape := Shape{APIVersion: "v1", Kind: "K", Type: reflect.TypeFor[format](), ArgsOf: func(string) reflect.Type { return reflect.TypeFor[format]() }}
	const head = "apiVersion: v1\n\nkind: K\n"
	for _, c := range []struct{ text, want string }{
		{head + "enabled: yes\nplugins: [&a {name: a}, {<<: *a}]", `{"apiVersion":"v1","enabled":true,"kind":"K","plugins":[{"name":"a"},{"name":"a"}]}`},
		{`{"apiVersion": "v1", "kind": "K", "plugins": [{"name": "\/\ud83d\ude00"}]}`, `{"apiVersion":"v1","kind":"K","plugins":[{"name":"/😀"}]}`},
		{head + "plugins:\n\t- {}", "f:5: found character that cannot start any token; indent with spaces, not tabs"},
		{"kind: K", "f must have apiVersion: v1 and kind: K"},
		{head + "\nkind: K", `f:5: the key "kind" is repeated; keep one, or put --- between two objects`},
		{head + "wait: 15\nenabled: [x]\nplugins:\n- args:\n    enabld: true", `f:4: wait: want a duration with a unit, such as 15s
f:5: enabled: want true or false
f:8: the key "enabld" is unknown or not supported; did you mean "enabled"?`},
	} {
		dir := t.TempDir()
		if err := os.WriteFile(filepath.Join(dir, "f"), []byte(c.text), 0o600); err != nil {
			t.Fatal(err)
		}
		data, err := shape.Read(filepath.Join(dir, "f"))
		got := string(data)
		if err != nil {
			got = strings.ReplaceAll(err.Error(), dir+"/", "")
		}
		if got != c.want {
			t.Errorf("%s\ngave %s\nwant %s", c.text, got, c.want)
		}
	}
}
