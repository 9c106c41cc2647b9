package kustomization

import (
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"golang.org/x/text/encoding/unicode"
	"sigs.k8s.io/kustomize/api/types"
)

var limits = Limits{Bytes: 1 << 20, Files: 100, Objects: 100}

const k = "/kustomization.yaml"

type tree map[string]string

func must(t *testing.T, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

func configMap(name string) string {
	return fmt.Sprintf("apiVersion: v1\nkind: ConfigMap\nmetadata: {name: %s}\ndata: {a: b}\n", name)
}

// write returns the directory, and the kustomizations directly in it.
func (files tree) write(t *testing.T) (dir string, folders []string) {
	dir = t.TempDir()
	for name, content := range files {
		path := filepath.Join(dir, name)
		must(t, os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, []byte(content), 0o600))
		if IsFileName(filepath.Base(name)) && strings.Count(name, "/") == 1 {
			folders = append(folders, filepath.Dir(path))
		}
	}
	slices.Sort(folders)
	return dir, slices.Compact(folders)
}

func (files tree) build(t *testing.T) (objects, mistakes string) {
	_, folders := files.write(t)
	return summarize(t, Build(t.Context(), folders, limits))
}

// summarize lists the name and the data of each object.
func summarize(t *testing.T, result Result) (objects, mistakes string) {
	for _, output := range result.Outputs {
		for _, document := range output.Objects {
			var object struct {
				Metadata         struct{ Name string }
				Data, BinaryData map[string]string
			}
			must(t, json.Unmarshal(document, &object))
			objects += fmt.Sprint(object.Metadata.Name, " ", object.Data, " ")
			if object.BinaryData != nil {
				objects += fmt.Sprint(object.BinaryData, " ")
			}
		}
	}
	if len(result.Mistakes) > 0 {
		mistakes = errors.Join(result.Mistakes...).Error()
	}
	return objects, mistakes
}

func TestOnlyTheOutermostAreBuilt(t *testing.T) {
	const component = "{kind: Component, patches: [{target: {kind: ConfigMap}, patch: '- {op: add, path: /data/c, value: d}'}]}"
	objects, mistakes := tree{
		"base" + k: "resources: [a.yaml]", "base/a.yaml": configMap("a"),
		"extra" + k: component, "unused" + k: component,
		"names" + k: "resources: [suffix.yaml]", "names/suffix.yaml": "{apiVersion: builtin, kind: SuffixTransformer, metadata: {name: s}, suffix: -s, fieldSpecs: [{path: metadata/name}]}",
		"prod" + k:               "{namePrefix: prod-, resources: [../base], components: [../extra], transformers: [../names]}",
		"test/kustomization.yml": "{namePrefix: test-, bases: [../base]}",
		"solo/Kustomization":     "configMapGenerator: [{name: solo, files: [icon=icon@2x], options: {disableNameSuffixHash: true}}]", "solo/icon@2x": "x",
	}.build(t)
	if want := "prod-a-s map[a:b c:d] solo map[icon:x] test-a map[a:b] "; objects != want || mistakes != "" {
		t.Errorf("got %s, want %s; %s", objects, want, mistakes)
	}
}

func TestABaseIsNotAppliedWhileItsOverlayIsBroken(t *testing.T) {
	for overlay, want := range map[string]string{
		"": "", "resources: [../base": "", "resorces: [../base]": "", "resources: [../bsae]": "",
		"resources: [../base, absent.yaml]":             "other map[a:b] ",
		"{resources: [../base], patches: [{patch: x}]}": "other map[a:b] ",
	} {
		objects, mistakes := tree{
			"base" + k: "resources: [a.yaml]", "base/a.yaml": configMap("a"), "prod" + k: overlay,
			"other" + k: "resources: [a.yaml]", "other/a.yaml": configMap("other"),
		}.build(t)
		if objects != want || !strings.Contains(mistakes, "prod"+k) {
			t.Errorf("with %q: got %q, want %q; %s", overlay, objects, want, mistakes)
		}
	}
}

func TestNothingIsFetchedOrRun(t *testing.T) {
	var calls atomic.Int32
	server := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { calls.Add(1) }))
	defer server.Close()
	programs := t.TempDir()
	for _, name := range []string{"git", "helm", "plugin"} {
		must(t, os.WriteFile(filepath.Join(programs, name), []byte("#!/bin/sh\n: >"+programs+"/ran\n"), 0o700))
	}
	t.Setenv("PATH", programs)
	const remote, plugin = "local files only", "{apiVersion: builtin, metadata: {name: p}, kind: "
	for kustomization, want := range map[string]string{
		"resources: [URL]": remote, "bases: [URL]": remote, "components: [URL]": remote, "Resources: [URL]": remote,
		"resources: ['git@localhost:a/b']": remote, "resources: ['git::ssh://localhost/a/b']": remote, "resources: ['file:///a/b']": remote,
		"generators: [URL]": remote, "transformers: [URL]": remote, "validators: [URL]": remote, "configurations: [URL]": remote,
		"openapi: {path: URL}": remote, "replacements: [{path: URL}]": remote, "patches: [{path: URL}]": remote,
		"patchesJson6902: [{path: URL}]": remote, "patchesStrategicMerge: [URL]": remote,
		"configMapGenerator: [{name: a, files: [key=URL]}]": remote, "secretGenerator: [{name: a, envs: [URL]}]": remote, "secretGenerator: [{name: a, env: URL}]": remote,
		"transformers: [patcher.yaml]": remote, "transformers: [listed]": remote,
		"transformers: ['" + plugin + "PatchStrategicMergeTransformer, paths: [URL]}']":              remote,
		"transformers: ['" + plugin + "ValueAddTransformer, targetFilePath: URL}']":                  remote,
		"transformers: ['" + plugin + "ReplacementTransformer, replacements: [{path: URL}]}']":       remote,
		"generators: ['" + plugin + "ConfigMapGenerator, files: [URL]}']":                            remote,
		"transformers: ['" + plugin + "List, items: [" + plugin + "PatchTransformer, path: URL}]}']": "runs no others",
		"transformers: [patched]":     "may only list resources",
		"crds: [URL]":                 "crds is not supported",
		"helmCharts: [{name: chart}]": "helm template", "helmChartInflationGenerator: [{chartName: chart}]": "helm template",
		"generators: ['" + plugin + "HelmChartInflationGenerator, name: chart}']":                                                                "helm template",
		`generators: ['{apiVersion: a/v1, kind: B, metadata: {name: c, annotations: {config.kubernetes.io/function: "exec: {path: plugin}"}}}']`: "runs no others",
	} {
		files := tree{
			"app" + k: kustomization, "app/patcher.yaml": plugin + "PatchTransformer, path: URL}",
			"app/listed" + k: "resources: [p.yaml]", "app/listed/p.yaml": plugin + "PatchTransformer, path: URL}",
			"app/patched" + k:    "{resources: [p.yaml], patches: [{target: {name: p}, patch: '- {op: add, path: /path, value: URL}'}]}",
			"app/patched/p.yaml": plugin + "PatchTransformer}",
		}
		for name, text := range files {
			files[name] = strings.ReplaceAll(text, "URL", strings.Replace(server.URL, "//", "//me:hunter2@", 1)+"/a/b")
		}
		if _, mistakes := files.build(t); !strings.Contains(mistakes, want) || strings.Contains(mistakes, "hunter2") {
			t.Errorf("%s: want %q and no password, got %s", kustomization, want, mistakes)
		}
	}
	if _, err := os.Stat(programs + "/ran"); calls.Load() > 0 || !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("%d requests were made; a program ran: %t", calls.Load(), err == nil)
	}
}

// A new field may name a file or a URL, and must then be added to referencesOf.
func TestEveryFieldOfAKustomizationIsKnown(t *testing.T) {
	if fields := reflect.TypeFor[types.Kustomization]().NumField(); fields != 33 {
		t.Errorf("a Kustomization has %d fields now", fields)
	}
}

func TestMistakes(t *testing.T) {
	const secret = "apiVersion: v1\nkind: Secret\nmetadata: {name: s}\nstringData: {password: hunter2}\n"
	bomb := "a0: &a0 [x, x]\n"
	diamonds := tree{"app" + k: "resources: [./0]", "app/0" + k: "resources: [../1]", "app/70" + k: "namePrefix: a"}
	for i := 1; i < 70; i++ {
		bomb += fmt.Sprintf("a%d: &a%[1]d [*a%d, *a%[2]d]\n", i, i-1)
		diamonds[fmt.Sprint("app/", i, k)] = fmt.Sprintf("resources: [../%d, ../%[1]d]", i+1)
	}
	quotedBomb, _ := json.Marshal(bomb)
	for want, files := range map[string]tree{
		"includes this kustomization in turn":         {"a" + k: "resources: [../b]", "b" + k: "resources: [../a]"},
		". includes this":                             {"a" + k: "resources: [.]"},
		"has 2 kustomization files":                   {"a" + k: "namePrefix: a", "a/Kustomization": "namePrefix: a"},
		"b has 0 kustomization files":                 {"a" + k: "resources: [b]", "a/b/c.yaml": secret},
		"reads no file outside the folder":            {"a" + k: "resources: [../s.yaml]", "s.yaml": secret},
		"cannot read gone.yaml: no such file":         {"a" + k: "resources: [gone.yaml]"},
		"s.yaml:5: ":                                  {"a" + k: "resources: [s.yaml]", "a/s.yaml": secret + "data: *hunter2: ["},
		"s.yaml:1: every object needs":                {"a" + k: "resources: [s.yaml]", "a/s.yaml": "password: hunter2"},
		"b.yaml:1: this nests deeper":                 {"a" + k: "resources: [b.yaml]", "a/b.yaml": bomb},
		"(inline YAML):1: this nests deeper":          {"a" + k: fmt.Sprintf("patches: [{patch: %s}]", quotedBomb)},
		"this kustomization passes the limit":         diamonds,
		"refer to passes the limit":                   {"a" + k: "configMapGenerator: [{name: a, files: [big, k=big]}]", "a/big": strings.Repeat("x", 2<<20)},
		"invalid literal source":                      {"a" + k: "secretGenerator: [{name: s, literals: [hunter2]}]"},
		"has invalid utf8 bytes":                      {"a" + k: "secretGenerator: [{name: s, envs: [env]}]", "a/env": "A=hunter2\xff"},
		"already registered id: Secret.v1.[noGrp]/s":  {"a" + k: "resources: [s.yaml, t.yaml]", "a/s.yaml": secret, "a/t.yaml": secret},
		`strategic merge patch "Secret.v1.[noGrp]/s`:  {"a" + k: "patches: [{path: s.yaml}]", "a/s.yaml": secret},
		"unable to parse SM or JSON patch":            {"a" + k: "patches: [{patch: 'password: hunter2'}]"},
		`the generated object "s" does not exist`:     {"a" + k: "secretGenerator: [{name: s, behavior: merge, literals: [a=hunter2]}]"},
		"kustomization.yaml: kustomize crashed; for ": {"a" + k: "{resources: [c.yaml], configMapGenerator: [{name: c, behavior: merge}]}", "a/c.yaml": strings.Replace(configMap("c"), "a: b", `"": hunter2`, 1)},
	} {
		if objects, mistakes := files.build(t); objects != "" || !strings.Contains(mistakes, want) || strings.Contains(mistakes, "hunter2") {
			t.Errorf("want %q and no password, got %s%s", want, objects, mistakes)
		}
	}
}

func TestPipesAndDevicesAreRefused(t *testing.T) {
	dir, folders := tree{"a" + k: "{resources: [pipe], configMapGenerator: [{name: a, files: [device]}]}"}.write(t)
	must(t, syscall.Mkfifo(dir+"/a/pipe", 0o600), os.Symlink("/dev/zero", dir+"/a/device"))
	if _, mistakes := summarize(t, Build(t.Context(), folders, limits)); !strings.Contains(mistakes, "is a pipe") || !strings.Contains(mistakes, "such as /dev/zero") {
		t.Error(mistakes)
	}
}

func TestFilesFromWindows(t *testing.T) {
	for _, encoder := range []interface{ String(string) (string, error) }{unicode.UTF8BOM.NewEncoder(), unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder()} {
		files := tree{
			"a" + k:    "resources:\n- a.yaml\npatches:\n- path: p.yaml\nconfigMapGenerator:\n- {name: g, envs: [env], options: {disableNameSuffixHash: true}}\n",
			"a/a.yaml": configMap("a") + "---\n" + configMap("b"), "a/p.yaml": strings.Replace(configMap("b"), "a: b", "a: é", 1), "a/env": "A=1\nB=2\n",
		}
		for name, text := range files {
			files[name], _ = encoder.String(strings.ReplaceAll(text, "\n", "\r\n"))
		}
		if objects, mistakes := files.build(t); objects != "a map[a:b] b map[a:é] g map[A:1 B:2] " {
			t.Errorf("got %s%s", objects, mistakes)
		}
	}
	const utf16 = "\xff\xfea\x00"
	objects, mistakes := tree{"a" + k: "secretGenerator: [{name: s, files: [file]}]", "a/file": utf16}.build(t)
	if !strings.Contains(objects, base64.StdEncoding.EncodeToString([]byte(utf16))) {
		t.Errorf("a generator's file was converted: %s%s", objects, mistakes)
	}
}

func TestStampsFollowEveryInput(t *testing.T) {
	dir, folders := tree{
		"app" + k: "resources: [../far/base]", "far/other" + k: "namePrefix: a",
		"far/one" + k: "configMapGenerator: [{name: a, files: [.hidden, later]}]", "far/one/.hidden": "1",
	}.write(t)
	base := dir + "/far/base"
	must(t, os.Symlink("one", base))
	write := func(path string) func() error { return func() error { return os.WriteFile(path, []byte("22"), 0o600) } }
	for i, step := range []struct {
		do      func() error
		changes bool
	}{
		{write(base + "/unrelated"), false}, {write(base + "/.hidden"), true}, {write(base + "/later"), true}, {write(base + "/kustomization.yml"), true},
		{func() error { return errors.Join(os.Remove(base), os.Symlink("other", base)) }, true},
	} {
		before, surveyed := Stamps(folders, limits), lastInputs.Load()
		must(t, step.do())
		if changed, reread := !slices.Equal(before, Stamps(folders, limits)), lastInputs.Load() != surveyed; changed != step.changes || reread != step.changes {
			t.Errorf("step %d: the stamps changed: %t; files were read: %t", i, changed, reread)
		}
	}
}
