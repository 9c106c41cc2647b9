package addons

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

func must(t *testing.T, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

func object(apiVersion, kind, name string) string {
	return fmt.Sprintf("---\n{apiVersion: %s, kind: %s, metadata: {name: %s}}\n", apiVersion, kind, name)
}

func loadFolder(t *testing.T, dir string) (names string, mistakes string) {
	t.Helper()
	files, err := scan(dir)
	must(t, err)
	loaded := load(files, nil)
	for _, m := range loaded.manifests {
		names += m.object.GetName() + " "
	}
	return names, fmt.Sprint(loaded.mistakes)
}

func TestWhatIsReferredToComesFirst(t *testing.T) {
	dir := t.TempDir()
	must(t, os.WriteFile(filepath.Join(dir, "all.YAML"), []byte(
		object("admissionregistration.k8s.io/v1", "ValidatingWebhookConfiguration", "webhook")+object("v1", "Pod", "pod")+
			object("v1", "ServiceAccount", "account")+object("apiextensions.k8s.io/v1", "CustomResourceDefinition", "crd")+object("v1", "Namespace", "namespace")), 0o600))
	if names, mistakes := loadFolder(t, dir); names != "crd namespace account pod webhook " {
		t.Errorf("the order is %s %s", names, mistakes)
	}
}

func TestOddEntriesBlockNothing(t *testing.T) {
	dir := t.TempDir()
	in := func(name string) string { return filepath.Join(dir, name) }
	// A mounted ConfigMap lays its files out like this.
	must(t, os.Mkdir(in("..data"), 0o700), os.WriteFile(in("..data/a.yaml"), []byte(object("v1", "Pod", "linked")), 0o600), os.Symlink("..data/a.yaml", in("a.yaml")),
		syscall.Mkfifo(in("pipe.yaml"), 0o600), os.Symlink("absent", in("dangling")), os.Mkdir(in("sub"), 0o700), os.Symlink(".", in("sub/loop")),
		os.WriteFile(in("text.yaml"), []byte("just words\n---\n- a list\n---\nkind: Pod\n"), 0o600))
	names, mistakes := loadFolder(t, dir)
	if names != "linked " {
		t.Errorf("the objects are %s", names)
	}
	for _, want := range []string{"pipe.yaml is not a regular file", "dangling", "loop of links", "text.yaml:1: want an object", "text.yaml:3: want an object", "text.yaml:5: every object needs"} {
		if !strings.Contains(mistakes, want) {
			t.Errorf("%q is missing from %s", want, mistakes)
		}
	}
	if _, err := scan(in("pipe.yaml")); !errors.Is(err, syscall.ENOTDIR) {
		t.Errorf("a pipe as the folder: %v", err)
	}
}

func TestLimitOnObjects(t *testing.T) {
	dir := t.TempDir()
	var many strings.Builder
	for i := range maxObjects + 1 {
		many.WriteString(object("v1", "Pod", fmt.Sprint("p", i)))
	}
	must(t, os.WriteFile(filepath.Join(dir, "many.yaml"), []byte(many.String()), 0o600))
	if _, mistakes := loadFolder(t, dir); !strings.Contains(mistakes, "limit of 2000 objects") {
		t.Errorf("got %s", mistakes)
	}
}

func TestFlannelForEachFamily(t *testing.T) {
	v4, v6 := netip.MustParsePrefix("10.1.0.0/16"), netip.MustParsePrefix("fd00::/56")
	for want, ranges := range map[string][]netip.Prefix{
		`"Network":"10.1.0.0/16"}`:                                             {v4},
		`"EnableIPv4":false,"EnableIPv6":true,"IPv6Network":"fd00::/56"}`:      {v6},
		`"EnableIPv6":true,"IPv6Network":"fd00::/56","Network":"10.1.0.0/16"}`: {v6, v4},
	} {
		manifests, err := render("flannel", Cluster{PodCIDRs: ranges})
		must(t, err)
		var settings map[string]json.RawMessage
		for _, m := range manifests {
			if text, found, _ := unstructured.NestedString(m.object.Object, "data", "net-conf.json"); found {
				must(t, json.Unmarshal([]byte(text), &settings))
			}
		}
		if got, _ := json.Marshal(settings); string(got) != `{"Backend":{"Type":"vxlan"},`+want {
			t.Errorf("for %v: %s", ranges, got)
		}
	}
}
