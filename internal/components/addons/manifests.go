package addons

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/json"

	"github.com/master/master/internal/files/userfile"
	"github.com/master/master/internal/kube/objects"
)

var (
	namespaceKind  = schema.GroupKind{Kind: "Namespace"}
	definitionKind = schema.GroupKind{Group: "apiextensions.k8s.io", Kind: "CustomResourceDefinition"}
)

// manifest is one object as the user wrote it.
type manifest struct {
	// origin is FILE:LINE, or the path of a kustomization file.
	origin string
	object *unstructured.Unstructured
}

// source holds every manifest to apply, from the folder and built in.
type source struct {
	// manifests are in the order in which to apply them.
	manifests []manifest
	mistakes  []error
	// maybeIncomplete is set when objects may be absent by accident.
	maybeIncomplete bool
}

// load reads the files. An object in them replaces a built-in one of the same name.
func load(files listing, builtin []manifest) source {
	s := source{mistakes: slices.Clone(files.mistakes)}
	origins := map[identity]string{}
	var reader userfile.StreamReader
	for _, path := range files.paths {
		if len(s.mistakes) > maxEntries {
			s.mistakes = slices.Insert(s.mistakes, 0, fmt.Errorf("%s: this file and the later ones are not applied, after more than %d mistakes", path, maxEntries))
			break
		}
		documents, mistakes := reader.Read(path)
		s.mistakes = append(s.mistakes, mistakes...)
		for _, document := range documents {
			s.add(fmt.Sprintf("%s:%d", path, document.Line), document.JSON, origins)
		}
		if s.cutAtLimit(path) {
			break
		}
	}
	for _, output := range files.built {
		for _, object := range output.Objects {
			s.add(output.File, object, origins)
		}
		if s.cutAtLimit(output.File) {
			break
		}
	}
	s.maybeIncomplete = files.maybeIncomplete || len(files.paths)+len(files.kustomizations) > 0 && len(s.manifests) == 0
	for _, m := range builtin {
		if origins[identify(objects.RefTo(m.object))] == "" {
			s.manifests = append(s.manifests, m)
		}
	}
	slices.SortStableFunc(s.manifests, func(a, b manifest) int { return cmp.Compare(stage(a.object), stage(b.object)) })
	return s
}

// cutAtLimit drops the manifests that path has added beyond the limit, and reports whether there were any.
func (s *source) cutAtLimit(path string) bool {
	if len(s.manifests) <= maxObjects {
		return false
	}
	s.manifests = s.manifests[:maxObjects]
	s.mistakes = append(s.mistakes, fmt.Errorf("%s: the folder passes the limit of %d objects here, and the rest is not applied", path, maxObjects))
	return true
}

func (s *source) add(origin string, document []byte, origins map[identity]string) {
	decoded, err := decode(document)
	if err != nil {
		s.mistakes = append(s.mistakes, fmt.Errorf("%s: %w", origin, err))
	}
	for _, object := range decoded {
		ref := objects.RefTo(object)
		if first, repeated := origins[identify(ref)]; repeated {
			s.mistakes = append(s.mistakes, fmt.Errorf("%s: %s is in %s too, which is the one applied; keep one", origin, ref, first))
			continue
		}
		origins[identify(ref)] = origin
		s.manifests = append(s.manifests, manifest{origin, object})
	}
}

// identity identifies an object regardless of its API version, and of whether the
// default namespace is spelled out.
type identity struct {
	kind            schema.GroupKind
	namespace, name string
}

func identify(ref objects.Ref) identity {
	return identity{ref.GroupKind(), cmp.Or(ref.Namespace, metav1.NamespaceDefault), ref.Name}
}

// decode returns the object in a document, or the items of a List.
func decode(document []byte) ([]*unstructured.Unstructured, error) {
	root := &unstructured.Unstructured{}
	if json.Unmarshal(document, &root.Object) != nil {
		return nil, errors.New("want an object with apiVersion, kind and metadata")
	}
	decoded := []*unstructured.Unstructured{root}
	if strings.HasSuffix(root.GetKind(), "List") && root.IsList() {
		list, err := root.ToList()
		if err != nil {
			return nil, errors.New("want objects as the items of this list")
		}
		decoded = nil
		for i := range list.Items {
			decoded = append(decoded, &list.Items[i])
		}
	}
	for _, object := range decoded {
		if ref := objects.RefTo(object); ref.APIVersion == "" || ref.Kind == "" || ref.Name == "" {
			return nil, errors.New("every object needs apiVersion, kind and metadata.name, each of them text")
		}
		// `kubectl get -o yaml` prints these fields, and the API server would treat them
		// as preconditions.
		for _, field := range []string{"resourceVersion", "uid", "managedFields", "generation"} {
			unstructured.RemoveNestedField(object.Object, "metadata", field)
		}
	}
	return decoded, nil
}

// stage orders kinds so that an object is applied after the objects that it refers to.
func stage(object *unstructured.Unstructured) int {
	switch kind := object.GroupVersionKind().GroupKind(); {
	case kind == namespaceKind || kind == definitionKind:
		return 0
	case slices.Contains([]string{"rbac.authorization.k8s.io", "scheduling.k8s.io", "storage.k8s.io", "node.k8s.io"}, kind.Group),
		kind.Group == "" && kind.Kind != "Pod" && kind.Kind != "ReplicationController":
		return 1
	case kind.Group == "admissionregistration.k8s.io" || kind.Group == "apiregistration.k8s.io":
		// Until its pods run, a webhook would refuse the very objects that start them.
		return 3
	default:
		return 2
	}
}

// defines reports whether the source has the CustomResourceDefinition of a kind.
func (s source) defines(kind schema.GroupKind) bool {
	return slices.ContainsFunc(s.manifests, func(m manifest) bool {
		group, _, _ := unstructured.NestedString(m.object.Object, "spec", "group")
		name, _, _ := unstructured.NestedString(m.object.Object, "spec", "names", "kind")
		return m.object.GroupVersionKind().GroupKind() == definitionKind && group == kind.Group && name == kind.Kind
	})
}
