package rebalancer

import (
	"context"
	"encoding/json"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apiserver/pkg/util/feature"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/events"
	"k8s.io/dynamic-resource-allocation/resourceslice/tracker"
	"k8s.io/klog/v2"
	configv1 "k8s.io/kube-scheduler/config/v1"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/pkg/features"
	"k8s.io/kubernetes/pkg/scheduler"
	schedulerapi "k8s.io/kubernetes/pkg/scheduler/apis/config"
	"k8s.io/kubernetes/pkg/scheduler/apis/config/scheme"
	"k8s.io/kubernetes/pkg/scheduler/backend/cache"
	"k8s.io/kubernetes/pkg/scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/dynamicresources"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/names"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/nodevolumelimits"
	frameworkruntime "k8s.io/kubernetes/pkg/scheduler/framework/runtime"
	"k8s.io/kubernetes/pkg/scheduler/metrics"
	"k8s.io/kubernetes/pkg/scheduler/util/assumecache"

	"github.com/master/master/pkg/scheduler/prebind"
)

// model is the scheduler's profiles, over a snapshot in which pods can be moved
// about. It has no queue, and only ever filters and scores.
type model struct {
	profiles  map[string]framework.Framework
	extenders []fwk.Extender
	snapshot  *cache.Snapshot
}

// unused are the plugins that neither filter nor score, and cannot run without a
// real scheduler.
var unused = sets.New(names.DefaultPreemption, names.GangScheduling, prebind.DefaultApplier)

func newModel(ctx context.Context, file *configv1.KubeSchedulerConfiguration, added frameworkruntime.Registry,
	clientConfig *rest.Config, client kubernetes.Interface, factory informers.SharedInformerFactory,
) (*model, error) {
	// Decoding is what applies upstream's defaults.
	data, err := json.Marshal(file)
	if err != nil {
		return nil, err
	}
	var settings schedulerapi.KubeSchedulerConfiguration
	if _, _, err := scheme.Codecs.UniversalDecoder().Decode(data, nil, &settings); err != nil {
		return nil, err
	}
	registry := plugins.NewInTreeRegistry()
	if err := registry.Merge(added); err != nil {
		return nil, err
	}
	devices, err := newDRAManager(ctx, client, factory)
	if err != nil {
		return nil, err
	}
	m := &model{profiles: map[string]framework.Framework{}, snapshot: cache.NewEmptySnapshot()}
	for _, configured := range settings.Extenders {
		configured.TLSConfig = nil // the model never calls an extender
		extender, err := scheduler.NewHTTPExtender(&configured)
		if err != nil {
			return nil, err
		}
		m.extenders = append(m.extenders, extender)
	}
	metrics.Register()
	recorder := metrics.NewMetricsAsyncRecorder(1000, time.Second, ctx.Done())
	for _, profile := range settings.Profiles {
		name := profile.SchedulerName
		// The name labels the framework's metrics, which must be distinct from the real scheduler's.
		profile.SchedulerName = Name + "/" + name
		profile.Plugins.PostFilter = schedulerapi.PluginSet{}
		profile.Plugins.MultiPoint.Enabled = slices.DeleteFunc(profile.Plugins.MultiPoint.Enabled, func(p schedulerapi.Plugin) bool { return unused.Has(p.Name) })
		built, err := frameworkruntime.NewFramework(ctx, registry, &profile,
			frameworkruntime.WithClientSet(client), frameworkruntime.WithKubeConfig(clientConfig), frameworkruntime.WithInformerFactory(factory),
			frameworkruntime.WithSnapshotSharedLister(m.snapshot), frameworkruntime.WithMutableSnapshotLister(m.snapshot),
			frameworkruntime.WithSharedDRAManager(devices),
			frameworkruntime.WithSharedCSIManager(nodevolumelimits.NewCSIManager(factory.Storage().V1().CSINodes().Lister())),
			frameworkruntime.WithWaitingPods(frameworkruntime.NewWaitingPodsMap()), frameworkruntime.WithPodActivator(noQueue{}),
			frameworkruntime.WithEventRecorder(&events.FakeRecorder{}), frameworkruntime.WithMetricsRecorder(recorder))
		if err != nil {
			m.close()
			return nil, err
		}
		m.profiles[name] = built
	}
	return m, nil
}

func newDRAManager(ctx context.Context, client kubernetes.Interface, factory informers.SharedInformerFactory) (fwk.SharedDRAManager, error) {
	enabled, resources := feature.DefaultFeatureGate.Enabled, factory.Resource().V1()
	if !enabled(features.DynamicResourceAllocation) {
		return nil, nil
	}
	options := tracker.Options{KubeClient: client, SliceInformer: resources.ResourceSlices(), EnableConsumableCapacity: enabled(features.DRAConsumableCapacity)}
	if enabled(features.DRADeviceTaintRules) {
		options.EnableDeviceTaintRules, options.TaintInformer = true, resources.DeviceTaintRules()
	}
	devices, err := tracker.StartTracker(ctx, options)
	if err != nil {
		return nil, err
	}
	claims := assumecache.NewAssumeCache(klog.FromContext(ctx), resources.ResourceClaims().Informer(), "ResourceClaim", "", nil)
	return dynamicresources.NewDRAManager(ctx, claims, devices, factory), nil
}

type noQueue struct{}

func (noQueue) Activate(klog.Logger, map[string]*corev1.Pod) {}

func (m *model) close() {
	for _, profile := range m.profiles {
		_ = profile.Close() // nothing is left to do about it
	}
}

// load replaces the snapshot in place, because the plugins hold a pointer to it.
func (m *model) load(nodes []*corev1.Node, pods []*corev1.Pod) error {
	known := sets.New[string]()
	for _, node := range nodes {
		known.Insert(node.Name)
	}
	placed := slices.DeleteFunc(slices.Clone(pods), func(pod *corev1.Pod) bool { return !known.Has(pod.Spec.NodeName) })
	*m.snapshot = *cache.NewSnapshot(placed, nodes)
	return m.snapshot.StartMutations()
}

// lift removes a pod from its node in the snapshot.
func (m *model) lift(ctx context.Context, pod *corev1.Pod) error {
	return m.snapshot.RemovePod(klog.FromContext(ctx), pod, pod.Spec.NodeName)
}

// put places a lifted pod on a node.
func (m *model) put(pod *corev1.Pod, node string) error {
	info, err := framework.NewPodInfo(onNode(pod, node))
	if err != nil {
		return err
	}
	return m.snapshot.AddPod(info, node)
}

func onNode(pod *corev1.Pod, node string) *corev1.Pod {
	moved := *pod
	moved.Spec.NodeName = node
	return &moved
}

// defersToExtender reports whether an extender takes part in scheduling a pod. The
// model cannot call extenders, because some allocate resources when they filter.
func (m *model) defersToExtender(pod *corev1.Pod) bool {
	return slices.ContainsFunc(m.extenders, func(e fwk.Extender) bool { return (e.IsFilter() || e.IsPrioritizer()) && e.IsInterested(pod) })
}
