package policy

import (
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	corelisters "k8s.io/client-go/listers/core/v1"
	"k8s.io/client-go/tools/cache"
	"k8s.io/kubernetes/pkg/apis/scheduling"
	kubelettypes "k8s.io/kubernetes/pkg/kubelet/types"
)

type podOption func(*corev1.Pod)

func annotated(key, value string) podOption {
	return func(pod *corev1.Pod) { metav1.SetMetaDataAnnotation(&pod.ObjectMeta, key, value) }
}

func ownedBy(kind string, controller bool) podOption {
	return func(pod *corev1.Pod) {
		pod.OwnerReferences = []metav1.OwnerReference{{Kind: kind, Controller: &controller}}
	}
}

func volume(source corev1.VolumeSource) podOption {
	return func(pod *corev1.Pod) {
		pod.Spec.Volumes = append(pod.Spec.Volumes, corev1.Volume{VolumeSource: source})
	}
}

func claim(name string) podOption {
	return volume(corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: name}})
}

// replica returns a pod of a ReplicaSet, unless an option says otherwise.
func replica(options ...podOption) *corev1.Pod {
	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: "shop"}}
	for _, option := range append([]podOption{ownedBy("ReplicaSet", true)}, options...) {
		option(pod)
	}
	return pod
}

func TestProtection(t *testing.T) {
	priority := func(value int32) podOption { return func(pod *corev1.Pod) { pod.Spec.Priority = &value } }
	emptyDir, unwilling := volume(corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}}), annotated(noEvictionAnnotation, "")
	claims := cache.NewIndexer(cache.MetaNamespaceKeyFunc, nil)
	for _, class := range []string{"fast", "slow"} {
		if err := claims.Add(&corev1.PersistentVolumeClaim{
			ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: class}, Spec: corev1.PersistentVolumeClaimSpec{StorageClassName: &class},
		}); err != nil {
			t.Fatal(err)
		}
	}
	const keepSlow = "podProtections: {extraEnabled: [PodsWithPVC], config: {PodsWithPVC: {protectedStorageClasses: [{name: slow}]}}}"
	for _, c := range []struct {
		name, args string
		pod        *corev1.Pod
		// want is a part of the reason.
		want string
	}{
		{"a replica", "", replica(), ""},
		{"a persistent volume", "", replica(claim("slow")), ""},
		{"the highest priority of a user", "", replica(priority(scheduling.HighestUserDefinablePriority)), ""},
		{"no owner", "", &corev1.Pod{}, "it has no owner to replace it"},
		{"an owner that is no controller", "", replica(ownedBy("ReplicaSet", false)), "it has no owner to replace it"},
		{"a DaemonSet", "", replica(ownedBy("DaemonSet", true)), "it belongs to a DaemonSet"},
		{"a mirror pod", "", replica(ownedBy("Node", true), annotated(corev1.MirrorPodAnnotationKey, "hash")), "it is a static pod"},
		{"a pod from a file", "", replica(annotated(kubelettypes.ConfigSourceAnnotationKey, kubelettypes.FileSource)), "it is a static pod"},
		{"a critical priority", "", replica(priority(scheduling.SystemCriticalPriority)), "it is critical"},
		{"an emptyDir", "", replica(claim("slow"), emptyDir), "it has local storage"},
		{"a hostPath", "", replica(volume(corev1.VolumeSource{HostPath: &corev1.HostPathVolumeSource{}})), "it has local storage"},
		{"the annotation lifts any protection", "noEvictionPolicy: Mandatory", replica(emptyDir, unwilling, annotated(EvictAnnotation, "")), ""},

		{"ignorePvcPods", "ignorePvcPods: true", replica(claim("fast")), "PersistentVolumeClaim fast"},
		{"ignorePvcPods and no claim", "ignorePvcPods: true", replica(), ""},
		{"PodsWithPVC", "podProtections: {extraEnabled: [PodsWithPVC]}", replica(claim("fast")), "PersistentVolumeClaim fast"},
		{"a protected class", keepSlow, replica(claim("fast"), claim("slow")), "protected storage class slow"},
		{"another class", keepSlow, replica(claim("fast")), ""},
		{"an unknown class", keepSlow, replica(claim("absent")), "is unknown"},
		{"PodsWithResourceClaims", "podProtections: {extraEnabled: [PodsWithResourceClaims]}", replica(func(pod *corev1.Pod) {
			pod.Spec.ResourceClaims = make([]corev1.PodResourceClaim, 1)
		}), "ResourceClaim"},
		{"evictLocalStoragePods", "evictLocalStoragePods: true, nodeFit: true", replica(emptyDir), ""},
		{"defaultDisabled", "podProtections: {defaultDisabled: [SystemCriticalPods, DaemonSetPods]}",
			replica(ownedBy("DaemonSet", true), priority(scheduling.SystemCriticalPriority)), ""},
		{"prefer-no-eviction yields to a broken rule", "", replica(unwilling), ""},
		{"unless it is mandatory", "noEvictionPolicy: Mandatory", replica(unwilling), noEvictionAnnotation},
	} {
		t.Run(c.name, func(t *testing.T) {
			policy, err := read(t, with(taintStrategy, "{name: DefaultEvictor, args: {"+c.args+"}}"))
			if err != nil {
				t.Fatal(err)
			}
			allowed, protections := policy.Allowing(c.pod, corelisters.NewPersistentVolumeClaimLister(claims))
			if got := protections[Taints]; !strings.Contains(got, c.want) || (got == "") != (c.want == "") || allowed.Applies(Taints, c.pod.Namespace) != (got == "") {
				t.Errorf("the protection is %q under %+v, want %q", got, allowed, c.want)
			}
		})
	}
}

func TestPreferNoEvictionOutweighsPreferences(t *testing.T) {
	allowed, protections := Default().Allowing(replica(annotated(noEvictionAnnotation, "true")), nil)
	if len(protections) != 2 || protections[PreferredNodeAffinity] == "" || protections[PreferredSpread] == "" || !allowed.Applies(RequiredNodeAffinity, "shop") {
		t.Errorf("the protections are %v", protections)
	}
}

func TestEachProfileHasItsOwnProtections(t *testing.T) {
	policy, err := read(t, head+`profiles:
- name: careful
  pluginConfig: [{name: DefaultEvictor, args: {ignorePvcPods: true}}]
  plugins: {deschedule: {enabled: [RemovePodsViolatingNodeTaints, RemovePodsViolatingInterPodAntiAffinity]}}
- name: bold
  plugins: {deschedule: {enabled: [RemovePodsViolatingNodeTaints]}}
`)
	if err != nil {
		t.Fatal(err)
	}
	allowed, protections := policy.Allowing(replica(claim("fast")), nil)
	if !allowed.Applies(Taints, "shop") || allowed.Applies(PodAntiAffinity, "shop") || len(protections) != 1 {
		t.Errorf("the protections are %v", protections)
	}
}
