package metrics

import (
	"cmp"
	"slices"
	"strings"

	dto "github.com/prometheus/client_model/go"
	"k8s.io/kubernetes/cmd/kube-controller-manager/names"

	"github.com/master/master/internal/upstream/collectors"
)

// These components expose upstream's metric families.
const (
	etcd        = "etcd"
	apiserver   = "apiserver"
	controllers = "controllers"
	scheduler   = "scheduler"
	tunnel      = "tunnel"
)

// These tables hold prefixes of family names. A family that matches none goes to the
// process view, so families added by a new Kubernetes release are still served.
var (
	// etcdFamilies applies only to etcd's registry, because the API server also has families
	// that begin with etcd_.
	etcdFamilies = []string{"etcd_", "grpc_server_", "os_fd_"}

	apiserverFamilies = []string{
		"aggregator_", "apiextensions_", "apiserver_", "authenticated_user_", "authentication_", "authorization_",
		"etcd_", "field_validation_", "grpc_client_", "kube_apiserver_", "node_authorizer_", "pod_security_",
		"serviceaccount_", "watch_cache_",
	}

	// controllerFamilies maps each prefix to its controller, because the controller may run
	// in a group.
	controllerFamilies = map[string]string{
		"attach_detach_controller_":                   names.PersistentVolumeAttachDetachController,
		"attachdetach_controller_":                    names.PersistentVolumeAttachDetachController,
		"clustertrustbundle_publisher_":               names.KubeAPIServerClusterTrustBundlePublisherController,
		"cronjob_controller_":                         names.CronJobController,
		"csi_operations_":                             names.PersistentVolumeAttachDetachController,
		"daemonset_controller_":                       names.DaemonSetController,
		"device_taint_eviction_controller_":           names.DeviceTaintEvictionController,
		"dynamic_resource_allocation_resource_claims": names.ResourceClaimController,
		"endpoint_slice_controller_":                  names.EndpointSliceController,
		"endpoint_slice_mirroring_controller_":        names.EndpointSliceMirroringController,
		"ephemeral_volume_controller_":                names.EphemeralVolumeController,
		"garbagecollector_controller_":                names.GarbageCollectorController,
		"horizontal_pod_autoscaler_controller_":       names.HorizontalPodAutoscalerController,
		"job_controller_":                             names.JobController,
		"node_collector_":                             names.NodeLifecycleController,
		"node_ipam_controller_":                       names.NodeIpamController,
		"pod_gc_collector_":                           names.PodGarbageCollectorController,
		"pv_collector_":                               names.PersistentVolumeBinderController,
		"replicaset_controller_":                      names.ReplicaSetController,
		"resourcepoolstatusrequest_controller_":       names.ResourcePoolStatusRequestController,
		"retroactive_storageclass_":                   names.PersistentVolumeBinderController,
		"root_ca_cert_publisher_":                     names.RootCACertificatePublisherController,
		"running_managed_controllers":                 names.NodeIpamController, // the only one that sets it
		"selinux_warning_controller_":                 names.SELinuxWarningController,
		"statefulset_controller_":                     names.StatefulSetController,
		"storage_count_":                              names.PersistentVolumeAttachDetachController,
		"storage_operation_":                          names.PersistentVolumeAttachDetachController,
		"taint_eviction_controller_":                  names.TaintEvictionController,
		"ttl_after_finished_controller_":              names.TTLAfterFinishedController,
		"volume_operation_":                           names.PersistentVolumeBinderController,
	}
)

func hasPrefix(family string, prefixes ...string) bool {
	return slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(family, prefix) })
}

// controllerOf returns the controller that a family is about, if any.
func controllerOf(family string) (controller string, found bool) {
	for prefix, controller := range controllerFamilies {
		if strings.HasPrefix(family, prefix) {
			return controller, true
		}
	}
	return "", false
}

// componentList holds the components of a process at the time of a scrape.
type componentList []Component

// first returns the first of the views that this process has. When it has none,
// the series belongs to a component that is only compiled in, or has moved away.
func (l componentList) first(views ...string) (view string, found bool) {
	for _, view := range views {
		if view == ProcessView || slices.ContainsFunc(l, func(c Component) bool { return c.Name == view }) {
			return view, true
		}
	}
	return "", false
}

func runsControllers(component string) bool {
	return component == controllers || strings.HasPrefix(component, controllers+"-")
}

// controllerViews returns the controllers and their groups.
func (l componentList) controllerViews() (views []string) {
	for _, c := range l {
		if runsControllers(c.Name) {
			views = append(views, c.Name)
		}
	}
	return views
}

// kubernetesViews says where a series of Kubernetes' registry may go, in order of preference.
func (l componentList) kubernetesViews(family string) func(*dto.Metric) []string {
	switch {
	case hasPrefix(family, "workqueue_"):
		return func(series *dto.Metric) []string {
			if owners := collectors.QueueOwners(label(series, "name")); len(owners) > 0 {
				return owners
			}
			return []string{ProcessView}
		}
	case hasPrefix(family, "informer_"):
		return func(series *dto.Metric) []string {
			name := label(series, "name")
			if name == "kube-apiserver" {
				return []string{apiserver}
			}
			return []string{cmp.Or(collectors.InformerOwner(name), ProcessView)}
		}
	case hasPrefix(family, "apiserver_delegated_"):
		return whole(ProcessView) // the status port's own checks of its callers
	case hasPrefix(family, apiserverFamilies...):
		return whole(apiserver)
	case hasPrefix(family, "scheduler_"):
		return whole(scheduler)
	case hasPrefix(family, "konnectivity_"):
		return whole(tunnel, ProcessView) // the client also serves a user's own egress configuration
	}
	if controller, found := controllerOf(family); found {
		return whole(append([]string{runnerOf(controller)}, l.controllerViews()...)...)
	}
	return whole(ProcessView)
}

// defaultViews does the same for Prometheus' default registry, which etcd and
// master's own components use.
func (l componentList) defaultViews(family string) func(*dto.Metric) []string {
	if hasPrefix(family, etcdFamilies...) {
		return whole(etcd)
	}
	if hasPrefix(family, "konnectivity_") {
		return whole(tunnel)
	}
	longest := ""
	for _, c := range l {
		if hasPrefix(family, "master_"+strings.ReplaceAll(c.Name, "-", "_")+"_") && len(c.Name) > len(longest) {
			longest = c.Name
		}
	}
	return whole(longest, ProcessView)
}

// whole assigns every series of a family to the same views.
func whole(views ...string) func(*dto.Metric) []string {
	return func(*dto.Metric) []string { return views }
}

func label(series *dto.Metric, name string) string {
	for _, pair := range series.GetLabel() {
		if pair.GetName() == name {
			return pair.GetValue()
		}
	}
	return ""
}
