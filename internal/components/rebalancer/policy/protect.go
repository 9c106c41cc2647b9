package policy

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	corelisters "k8s.io/client-go/listers/core/v1"
	kubelettypes "k8s.io/kubernetes/pkg/kubelet/types"
	"k8s.io/utils/ptr"
)

// The descheduler's annotations count whatever their values.
const (
	// EvictAnnotation lifts every protection of a pod.
	EvictAnnotation      = "descheduler.alpha.kubernetes.io/evict"
	noEvictionAnnotation = "descheduler.alpha.kubernetes.io/prefer-no-eviction"
)

// protections says which pods a profile leaves alone. The zero value is the descheduler's default.
type protections struct {
	evictLocalStorage, evictDaemons, evictCritical bool
	keepPVCs, keepResourceClaims                   bool
	// storageClasses, if there are any, limit keepPVCs to claims of those classes.
	storageClasses []string
	// neverEvictAnnotated makes noEvictionAnnotation hold against a broken rule too.
	neverEvictAnnotated bool
}

// Allowing returns the part of the policy under which a pod may be evicted. If that is not
// all of it, protections has the reason for each rule that is left out.
func (p Policy) Allowing(pod *corev1.Pod, claims corelisters.PersistentVolumeClaimLister) (allowed Policy, protections map[Rule]string) {
	allowed, protections = Policy{Limits: p.Limits, scopes: map[Rule][]scope{}}, map[Rule]string{}
	for rule, scopes := range p.scopes {
		for _, s := range scopes {
			if !s.has(pod.Namespace) {
				continue
			}
			if reason := s.reason(rule, pod, claims); reason != "" {
				protections[rule] = reason
				continue
			}
			// One profile that may evict the pod is enough.
			allowed.scopes[rule] = []scope{s}
			delete(protections, rule)
			break
		}
	}
	return allowed, protections
}

// reason returns why a pod must not be evicted for the sake of a rule, or "" if it may be.
func (p protections) reason(rule Rule, pod *corev1.Pod, claims corelisters.PersistentVolumeClaimLister) string {
	owner := metav1.GetControllerOfNoCopy(pod)
	isPreference := rule == PreferredNodeAffinity || rule == PreferredSpread
	switch {
	case metav1.HasAnnotation(pod.ObjectMeta, EvictAnnotation):
		return ""
	case metav1.HasAnnotation(pod.ObjectMeta, noEvictionAnnotation) && (p.neverEvictAnnotated || isPreference):
		return "it is annotated " + noEvictionAnnotation
	case kubelettypes.IsMirrorPod(pod) || kubelettypes.IsStaticPod(pod):
		return "it is a static pod"
	case owner == nil:
		return "it has no owner to replace it"
	case !p.evictDaemons && owner.Kind == "DaemonSet":
		return "it belongs to a DaemonSet"
	case !p.evictCritical && kubelettypes.IsCriticalPod(pod):
		return "it is critical"
	case !p.evictLocalStorage && slices.ContainsFunc(pod.Spec.Volumes, func(v corev1.Volume) bool { return v.EmptyDir != nil || v.HostPath != nil }):
		return "it has local storage"
	case p.keepResourceClaims && len(pod.Spec.ResourceClaims) > 0:
		return "it has a ResourceClaim"
	case p.keepPVCs:
		return p.protectedClaim(pod, claims)
	default:
		return ""
	}
}

func (p protections) protectedClaim(pod *corev1.Pod, claims corelisters.PersistentVolumeClaimLister) string {
	for _, volume := range pod.Spec.Volumes {
		if volume.PersistentVolumeClaim == nil {
			continue
		}
		name := volume.PersistentVolumeClaim.ClaimName
		if len(p.storageClasses) == 0 {
			return "it has the PersistentVolumeClaim " + name
		}
		claim, err := claims.PersistentVolumeClaims(pod.Namespace).Get(name)
		if err != nil || ptr.Deref(claim.Spec.StorageClassName, "") == "" {
			return fmt.Sprintf("the storage class of its PersistentVolumeClaim %s is unknown", name)
		}
		if class := *claim.Spec.StorageClassName; slices.Contains(p.storageClasses, class) {
			return fmt.Sprintf("its PersistentVolumeClaim %s has the protected storage class %s", name, class)
		}
	}
	return ""
}

// PrefersToStay reports whether a pod has asked not to be evicted.
func PrefersToStay(pod *corev1.Pod) bool {
	return metav1.HasAnnotation(pod.ObjectMeta, noEvictionAnnotation)
}
