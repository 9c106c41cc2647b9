package kustomization

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"sigs.k8s.io/kustomize/api/konfig"
	"sigs.k8s.io/kustomize/api/krusty"
	"sigs.k8s.io/kustomize/api/types"
	"sigs.k8s.io/yaml"
)

// role is what kustomize does with the text of a field.
type role int

const (
	// objects is a file of objects, or a kustomization's folder.
	objects role = iota
	// plugins is like objects, for the configurations of generators and transformers. It may be inline.
	plugins
	// patch is a YAML file, and may be inline.
	patch
	// inlinePatch is never a path.
	inlinePatch
	// settings is a YAML file.
	settings
	// variables is a file of NAME=VALUE lines.
	variables
	// data is a file whose bytes go into a ConfigMap or a Secret as they are.
	data
)

// reference is the text of one field that names a file or holds YAML.
type reference struct {
	role role
	text string
}

var (
	webURL = regexp.MustCompile(`(?i)^https?:`)
	// repository matches all that kustomize may pass to git, where a folder is allowed.
	repository = regexp.MustCompile(`(?i)^(git::|[a-z]+://|[a-z][a-z0-9-]*@|github\.com[/:])`)

	errHelm = errors.New("master does not run Helm; write the output of `helm template` to a file, and list that under resources")
)

func (r reference) mayBeFolder() bool { return r.role == objects || r.role == plugins }

func (r reference) isRemote() bool {
	return r.role != inlinePatch && webURL.MatchString(r.text) || r.mayBeFolder() && repository.MatchString(r.text)
}

// isInline reports whether the text is YAML and not a path.
func (r reference) isInline() bool {
	return r.role == inlinePatch ||
		(r.role == plugins || r.role == patch) && (strings.Contains(r.text, "\n") || strings.HasPrefix(strings.TrimSpace(r.text), "{"))
}

type references []reference

func (r *references) add(as role, texts ...string) {
	for _, text := range texts {
		if text != "" {
			*r = append(*r, reference{as, text})
		}
	}
}

func (r *references) addSources(sources types.KvPairSources) {
	r.add(variables, append(sources.EnvSources, sources.EnvSource)...)
	for _, source := range sources.FileSources {
		// The form is [KEY=]PATH.
		r.add(data, source[strings.Index(source, "=")+1:])
	}
}

func (r *references) addReplacements(replacements []types.ReplacementField) {
	for _, replacement := range replacements {
		r.add(settings, replacement.Path)
	}
}

// referencesOf lists what a kustomization refers to. The list is valid beside an error.
func referencesOf(k *types.Kustomization) (r references, err error) {
	r.add(objects, slices.Concat(k.Resources, k.Components)...)
	r.add(plugins, slices.Concat(k.Generators, k.Transformers, k.Validators)...)
	r.add(settings, append(k.Configurations, k.OpenAPI["path"])...)
	r.addReplacements(k.Replacements)
	for _, each := range slices.Concat(k.Patches, k.PatchesJson6902) { //nolint:staticcheck // kustomize still reads this field
		r.add(settings, each.Path)
		r.add(inlinePatch, each.Patch)
	}
	for _, each := range k.PatchesStrategicMerge { //nolint:staticcheck // kustomize still reads this field
		r.add(patch, string(each))
	}
	for _, generator := range k.ConfigMapGenerator {
		r.addSources(generator.KvPairSources)
	}
	for _, generator := range k.SecretGenerator {
		r.addSources(generator.KvPairSources)
	}
	switch {
	case len(k.HelmCharts) > 0:
		err = errHelm
	case len(k.Crds) > 0:
		// A type that refers to itself would overflow the stack, which no recover can stop.
		err = errors.New("crds is not supported; list CustomResourceDefinitions under resources, and their name references under configurations")
	}
	return r, err
}

// pluginConfig has the fields in which kustomize's built-in plugins name files or hold YAML.
type pluginConfig struct {
	types.TypeMeta      `json:",inline"`
	types.KvPairSources `json:",inline"`
	Path                string                   `json:"path"`
	Paths               []string                 `json:"paths"`
	TargetFilePath      string                   `json:"targetFilePath"`
	Patch               string                   `json:"patch"`
	Patches             string                   `json:"patches"`
	JSONOp              string                   `json:"jsonOp"`
	Replacements        []types.ReplacementField `json:"replacements"`
}

// referencesOfPlugin lists what the configuration of a generator or a transformer refers to.
func referencesOfPlugin(document []byte) (r references, err error) {
	var plugin pluginConfig
	err = yaml.Unmarshal(document, &plugin)
	switch {
	case plugin.Kind == "HelmChartInflationGenerator":
		return nil, errHelm
	case plugin.APIVersion != konfig.BuiltinPluginApiVersion || !slices.Contains(krusty.GetBuiltinPluginNames(), plugin.Kind):
		return nil, fmt.Errorf("%q of %q is not one of kustomize's built-in plugins, and master runs no others; "+
			"run `kustomize build` yourself, and put its output in the folder", plugin.Kind, plugin.APIVersion)
	case err != nil:
		return nil, fmt.Errorf("a field of this %s has the wrong type", plugin.Kind)
	}
	r.add(settings, plugin.Path, plugin.TargetFilePath)
	r.add(patch, plugin.Paths...)
	r.add(inlinePatch, plugin.Patch, plugin.Patches, plugin.JSONOp)
	r.addSources(plugin.KvPairSources)
	r.addReplacements(plugin.Replacements)
	return r, nil
}
