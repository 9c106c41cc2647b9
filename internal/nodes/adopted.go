package nodes

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"
)

// sparingKubeadms returns the document for a stored ConfigMap. If kubeadm made that, the
// cluster was adopted, and new nodes must get the settings that the old ones have. Only
// the version then follows master, because kubeadm refuses one that is too old.
func (d document) sparingKubeadms(stored *corev1.ConfigMap) document {
	byKubeadm := func(entry metav1.ManagedFieldsEntry) bool { return entry.Manager == "kubeadm" }
	if stored.Data[d.key] == "" || !slices.ContainsFunc(stored.ManagedFields, byKubeadm) {
		return d
	}
	switch ours := d.update; d.name {
	case kubeletConfig:
		d.update = func(current string) (string, error) { return current, nil }
	case kubeadmConfig:
		d.update = func(current string) (string, error) {
			var owned struct {
				KubernetesVersion string `json:"kubernetesVersion"`
			}
			fresh, err := ours("")
			if err == nil {
				err = yaml.Unmarshal([]byte(fresh), &owned)
			}
			if err != nil {
				return "", err
			}
			return merge(struct{}{}, current, owned)
		}
	}
	return d
}
