package gpu

import (
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/master/master/internal/scheduling/gpu/hami"
)

// The reasons of the allocator's events.
const (
	reasonIgnored     = "GPUSettingIgnored"
	reasonUnallocated = "GPUNotAllocated"
)

const (
	hamiPrefix   = "hami.io/"
	nvidiaPrefix = "nvidia.com/"
	// maxListed bounds the names in one event.
	maxListed = 10
)

// These annotations work. Any other with one of HAMi's prefixes is reported, so that
// those of a later release of HAMi are too.
var (
	podAnnotations = sets.New(
		hami.UseTypes, hami.AvoidTypes, hami.UseIDs, hami.AvoidIDs, hami.UseModes, hami.BindNUMA, hami.NodePolicy, hami.CardPolicy,
		hami.AssignedNode, hami.AssignedTime, hami.BindTime, hami.BindPhase, hami.Allocated, hami.ToAllocate)
	nodeAnnotations = sets.New(hami.NodeCards, hami.NodeLock, hami.NodeCordon)
)

// warning is an event about something that does not do what it would under HAMi's scheduler.
type warning struct{ reason, message string }

func ignored(format string, values ...any) warning {
	return warning{reasonIgnored, fmt.Sprintf(format, values...)}
}

// warn reports the warnings that an object has now, and did not have before.
func (a *Allocator) warn(object runtime.Object, before, now []warning) {
	for _, w := range now {
		if a.events != nil && !slices.Contains(before, w) {
			a.events.Event(object, corev1.EventTypeWarning, w.reason, w.message)
		}
	}
}

// podWarnings has none for a pod that has started, so that a new leader does not repeat them all.
func podWarnings(pod *corev1.Pod) []warning {
	if pod.Status.Phase != corev1.PodPending {
		return nil
	}
	wanted := Wanted(pod)
	warnings := unsupported(pod.Annotations, func(key string) bool {
		return !podAnnotations.Has(key) && (strings.HasPrefix(key, hamiPrefix) || wanted && strings.HasPrefix(key, nvidiaPrefix))
	})
	if !wanted {
		return warnings
	}
	if _, known := allocationOf(pod); !known {
		return append(warnings, warning{reasonUnallocated, fmt.Sprintf(
			"The pod has no valid %s, so it may be given another pod's cards, and its node takes no GPU pod until it ends. "+
				"Create it without nodeName, for a scheduler that shares GPUs", hami.Allocated)})
	}
	if slices.Contains(hami.List(pod.Annotations[hami.CardPolicy]), topologyAware) {
		warnings = append(warnings, ignored("The policy %s in %s is not supported, so the links between cards were not considered", topologyAware, hami.CardPolicy))
	}
	if pod.Labels[hami.AssignedNode] != pod.Spec.NodeName {
		warnings = append(warnings, ignored("The pod lacks the label %s, so HAMi's monitor does not list it. "+
			"The label needs a node name of at most 63 characters, and the API server's feature gate PodTopologyLabelsAdmission", hami.AssignedNode))
	}
	for _, container := range slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers) {
		_, ranked := container.Resources.Limits[hami.ResourcePriority]
		if ranked && !slices.ContainsFunc(container.Env, func(v corev1.EnvVar) bool { return v.Name == hami.PriorityVariable }) {
			warnings = append(warnings, ignored("%s has no effect on container %s; set its environment variable %s to the same value",
				hami.ResourcePriority, container.Name, hami.PriorityVariable))
		}
	}
	return warnings
}

func nodeWarnings(node *corev1.Node) []warning {
	warnings := unsupported(node.Annotations, func(key string) bool {
		return strings.HasPrefix(key, hamiPrefix) && !nodeAnnotations.Has(key) && !strings.HasPrefix(key, hami.NodeHandshake)
	})
	if unknown := sets.New(hami.List(node.Annotations[hami.NodeCordon])...); unknown.Len() > 0 {
		cards, _ := hami.ParseCards(node.Annotations[hami.NodeCards]) // the refused pods' events report the error
		for _, card := range cards {
			unknown.Delete(card.ID)
		}
		if unknown.Len() > 0 {
			warnings = append(warnings, ignored("%s names cards that the node has not registered: %s", hami.NodeCordon, listed(unknown)))
		}
	}
	return warnings
}

func quotaWarnings(quota *corev1.ResourceQuota) []warning {
	const percent = "limits." + hami.ResourceMemoryPercent
	if _, set := quota.Spec.Hard[percent]; set {
		return []warning{ignored("%s limits nothing; use limits.%s, which also counts percentages", percent, hami.ResourceMemory)}
	}
	return nil
}

func unsupported(annotations map[string]string, isUnsupported func(key string) bool) []warning {
	keys := sets.New[string]()
	for key := range annotations {
		if isUnsupported(key) {
			keys.Insert(key)
		}
	}
	if keys.Len() == 0 {
		return nil
	}
	return []warning{ignored("master does not support these annotations, and ignores them: %s", listed(keys))}
}

func listed(names sets.Set[string]) string {
	shown := sets.List(names)
	if len(shown) > maxListed {
		shown = append(shown[:maxListed], fmt.Sprint("and ", len(shown)-maxListed, " more"))
	}
	return fmt.Sprintf("%.900s", strings.Join(shown, ", "))
}
