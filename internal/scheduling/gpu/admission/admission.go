// Package admission is the admission plugin that does the work of HAMi's webhook. It
// completes the pods that share GPUs, and refuses those that cannot be held to a share.
package admission

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apiserver/pkg/admission"
	"k8s.io/apiserver/pkg/admission/initializer"
	genericoptions "k8s.io/apiserver/pkg/server/options"
	"k8s.io/client-go/kubernetes"
	"k8s.io/kubernetes/pkg/apis/core"
	coreconversion "k8s.io/kubernetes/pkg/apis/core/v1"
	"k8s.io/kubernetes/plugin/pkg/admission/limitranger"

	"github.com/master/master/internal/scheduling/gpu"
	"github.com/master/master/internal/scheduling/gpu/hami"
)

// Name is the plugin's name in the API server's flags.
const Name = "SharedGPU"

// Register adds the plugin to an API server, enabled. It follows LimitRanger, which can
// add a GPU request, and precedes the plugins that read extended resources and the
// runtime class. The API server runs it again if a webhook changes the pod.
func Register(options *genericoptions.AdmissionOptions, runtimeClass string) {
	options.Plugins.Register(Name, func(io.Reader) (admission.Interface, error) {
		return &plugin{Handler: admission.NewHandler(admission.Create), runtimeClass: runtimeClass}, nil
	})
	order := slices.Clone(options.RecommendedPluginOrder) // it is one of upstream's globals
	options.RecommendedPluginOrder = slices.Insert(order, slices.Index(order, limitranger.PluginName)+1, Name)
}

type plugin struct {
	*admission.Handler
	runtimeClass string
	client       kubernetes.Interface
}

var _ interface {
	admission.MutationInterface
	admission.ValidationInterface
	initializer.WantsExternalKubeClientSet
} = &plugin{}

func (p *plugin) SetExternalKubeClientSet(client kubernetes.Interface) { p.client = client }

func (p *plugin) ValidateInitialization() error {
	if p.client == nil {
		return errors.New("the plugin " + Name + " has no client")
	}
	return nil
}

// gpuPod returns a read-only view of the pod that is being created, or nil if the
// plugin leaves it alone.
func (p *plugin) gpuPod(ctx context.Context, write admission.Attributes) (*corev1.Pod, error) {
	internal, isPod := write.GetObject().(*core.Pod)
	// A static pod runs whether or not its mirror is admitted, and the scheduler must see it.
	if !isPod || write.GetSubresource() != "" || metav1.HasAnnotation(internal.ObjectMeta, corev1.MirrorPodAnnotationKey) {
		return nil, nil
	}
	pod := &corev1.Pod{}
	if err := coreconversion.Convert_core_Pod_To_v1_Pod(internal, pod, nil); err != nil || !gpu.Wanted(pod) {
		return nil, err
	}
	// HAMi also honours this label on a pod, which would let any tenant exempt itself.
	namespace, err := p.client.CoreV1().Namespaces().Get(ctx, write.GetNamespace(), metav1.GetOptions{})
	if err != nil || namespace.Labels[hami.WebhookLabel] == hami.WebhookIgnore {
		return nil, err
	}
	return pod, nil
}

// Admit adds what the kubelet and the device plugin need to serve a pod.
func (p *plugin) Admit(ctx context.Context, write admission.Attributes, _ admission.ObjectInterfaces) error {
	view, err := p.gpuPod(ctx, write)
	if view == nil {
		return err
	}
	spec := &write.GetObject().(*core.Pod).Spec
	for i, container := range view.Spec.InitContainers {
		complete(&spec.InitContainers[i], container)
	}
	for i, container := range view.Spec.Containers {
		complete(&spec.Containers[i], container)
	}
	if spec.RuntimeClassName == nil && p.runtimeClass != "" {
		spec.RuntimeClassName = new(p.runtimeClass)
	}
	return nil
}

func complete(container *core.Container, view corev1.Container) {
	if resources := &container.Resources; gpu.OmitsCards(view) {
		// Requests were defaulted from limits before admission began.
		if resources.Requests == nil {
			resources.Requests = core.ResourceList{}
		}
		cards, one := core.ResourceName(hami.ResourceCards), *resource.NewQuantity(1, resource.DecimalSI)
		resources.Limits[cards] = one
		// Validation refuses a request that differs from the limit, and so the user learns of it.
		if _, set := resources.Requests[cards]; !set {
			resources.Requests[cards] = one
		}
	}
	if priority, set := view.Resources.Limits[hami.ResourcePriority]; set {
		others := slices.DeleteFunc(container.Env, func(v core.EnvVar) bool { return v.Name == hami.PriorityVariable })
		container.Env = append(others, core.EnvVar{Name: hami.PriorityVariable, Value: strconv.FormatInt(priority.Value(), 10)})
	}
}

// Validate refuses a pod that could use more than its share.
func (p *plugin) Validate(ctx context.Context, write admission.Attributes, _ admission.ObjectInterfaces) error {
	pod, err := p.gpuPod(ctx, write)
	if pod == nil {
		return err
	}
	if err = gpu.CheckContainers(pod); err == nil && pod.Spec.NodeName != "" {
		err = fmt.Errorf("a GPU pod cannot set nodeName, because the scheduler chooses its cards; use a nodeSelector on %s instead", corev1.LabelHostname)
	}
	if err != nil {
		return admission.NewForbidden(write, err)
	}
	return nil
}
