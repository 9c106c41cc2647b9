// Package objects reads and writes API objects of any kind, by name.
package objects

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"
	"k8s.io/utils/ptr"

	"github.com/master/master/internal/files/suggest"
)

// ErrUnknownKind means that the API server does not serve a kind, or not yet.
var ErrUnknownKind = errors.New("the cluster has no such kind")

// Ref names an object. Without a namespace, a namespaced one is in "default".
type Ref struct {
	APIVersion string `json:"apiVersion"`
	Kind       string `json:"kind"`
	Namespace  string `json:"namespace,omitempty"`
	Name       string `json:"name"`
}

// RefTo returns a reference to object.
func RefTo(object *unstructured.Unstructured) Ref {
	return Ref{object.GetAPIVersion(), object.GetKind(), object.GetNamespace(), object.GetName()}
}

func (r Ref) String() string { return r.Kind + " " + path.Join(r.Namespace, r.Name) }

// GroupKind is the object's kind in every version.
func (r Ref) GroupKind() schema.GroupKind {
	return schema.FromAPIVersionAndKind(r.APIVersion, r.Kind).GroupKind()
}

// Client asks the API server about one group version at a time, and only about
// those in use, so that an aggregated API that is down holds up no other.
type Client struct {
	dynamic   dynamic.Interface
	discovery *discovery.DiscoveryClient

	mu    sync.Mutex
	kinds map[schema.GroupVersionKind]metav1.APIResource
}

// NewClient returns a client that knows no kinds yet.
func NewClient(config *rest.Config) (*Client, error) {
	c := &Client{kinds: map[schema.GroupVersionKind]metav1.APIResource{}}
	var err error
	if c.dynamic, err = dynamic.NewForConfig(config); err != nil {
		return nil, err
	}
	c.discovery, err = discovery.NewDiscoveryClientForConfig(config)
	return c, err
}

// Get returns an object.
func (c *Client) Get(ctx context.Context, ref Ref) (*unstructured.Unstructured, error) {
	resource, err := c.resource(ctx, ref)
	if err != nil {
		return nil, err
	}
	return resource.Get(ctx, ref.Name, metav1.GetOptions{})
}

// List returns the objects of ref's kind, in its namespace if the kind has namespaces.
func (c *Client) List(ctx context.Context, ref Ref) (*unstructured.UnstructuredList, error) {
	resource, err := c.resource(ctx, ref)
	if err != nil {
		return nil, err
	}
	return resource.List(ctx, metav1.ListOptions{})
}

// Apply applies object server-side as the given field manager, forcing conflicts, and
// returns the result. An unknown field is an error.
func (c *Client) Apply(ctx context.Context, object *unstructured.Unstructured, manager string) (*unstructured.Unstructured, error) {
	resource, err := c.resource(ctx, RefTo(object))
	if err != nil {
		return nil, err
	}
	data, err := object.MarshalJSON()
	if err != nil {
		return nil, err
	}
	return resource.Patch(ctx, object.GetName(), types.ApplyPatchType, data,
		metav1.PatchOptions{FieldManager: manager, Force: ptr.To(true), FieldValidation: metav1.FieldValidationStrict})
}

// Delete deletes an object if it has the UID, and reports whether it did.
func (c *Client) Delete(ctx context.Context, ref Ref, uid types.UID) (bool, error) {
	resource, err := c.resource(ctx, ref)
	if err == nil {
		err = resource.Delete(ctx, ref.Name, metav1.DeleteOptions{
			Preconditions: &metav1.Preconditions{UID: &uid}, PropagationPolicy: ptr.To(metav1.DeletePropagationBackground),
		})
	}
	if apierrors.IsNotFound(err) || apierrors.IsConflict(err) || errors.Is(err, ErrUnknownKind) {
		return false, nil
	}
	return err == nil, err
}

func (c *Client) resource(ctx context.Context, ref Ref) (dynamic.ResourceInterface, error) {
	kind := schema.FromAPIVersionAndKind(ref.APIVersion, ref.Kind)
	found, known := c.lookUp(kind)
	if !known {
		if err := c.discover(ctx, kind.GroupVersion()); err != nil {
			return nil, err
		}
		if found, known = c.lookUp(kind); !known {
			return nil, fmt.Errorf("%w in %s; check apiVersion and kind, or add its CustomResourceDefinition%s",
				ErrUnknownKind, ref.APIVersion, suggest.Among(ref.Kind, c.kindsOf(kind.GroupVersion())))
		}
	}
	resource := c.dynamic.Resource(kind.GroupVersion().WithResource(found.Name))
	if found.Namespaced {
		return resource.Namespace(cmp.Or(ref.Namespace, metav1.NamespaceDefault)), nil
	}
	return resource, nil
}

func (c *Client) lookUp(kind schema.GroupVersionKind) (metav1.APIResource, bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	resource, known := c.kinds[kind]
	return resource, known
}

func (c *Client) kindsOf(version schema.GroupVersion) (names []string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for kind := range c.kinds {
		if kind.GroupVersion() == version {
			names = append(names, kind.Kind)
		}
	}
	slices.Sort(names)
	return names
}

func (c *Client) discover(ctx context.Context, version schema.GroupVersion) error {
	if version.Group == "" && version.Version != "v1" {
		return nil // the core group has only v1
	}
	list, err := c.discovery.ServerResourcesForGroupVersionWithContext(ctx, version.String())
	if apierrors.IsNotFound(err) {
		return nil
	} else if err != nil {
		return err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, resource := range list.APIResources {
		if !strings.Contains(resource.Name, "/") {
			c.kinds[version.WithKind(resource.Kind)] = resource
		}
	}
	return nil
}
