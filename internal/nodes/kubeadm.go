package nodes

import (
	"encoding/json"
	"errors"
	"net/netip"
	"strings"

	jsonpatch "gopkg.in/evanphx/json-patch.v4"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	tokenapi "k8s.io/cluster-bootstrap/token/api"
	"sigs.k8s.io/yaml"
)

// These are the names of kubeadm's ConfigMaps in kube-system.
const (
	kubeadmConfig = "kubeadm-config"
	kubeletConfig = "kubelet-config"
)

// Cluster is what a joining node must know.
type Cluster struct {
	// Endpoint is the API server's URL, and CA is what verifies it, as PEM.
	Endpoint string `json:"endpoint"`
	CA       []byte `json:"ca"`
	// Version is the version of Kubernetes.
	Version      string   `json:"version"`
	Domain       string   `json:"domain"`
	ServiceCIDRs []string `json:"serviceCIDRs"`
	PodCIDRs     []string `json:"podCIDRs"`
}

// document is one entry of a ConfigMap that kubeadm reads.
type document struct {
	namespace, name, key string
	// update returns what the entry should be, given what it is. A missing entry is empty.
	update func(current string) (string, error)
}

// clusterConfiguration is the part of kubeadm's type that matters to a worker. It has no
// controlPlaneEndpoint, so that kubeadm refuses to join a control plane of its own.
type clusterConfiguration struct {
	KubernetesVersion string `json:"kubernetesVersion"`
	Networking        struct {
		DNSDomain     string `json:"dnsDomain"`
		ServiceSubnet string `json:"serviceSubnet"`
		PodSubnet     string `json:"podSubnet"`
	} `json:"networking"`
}

// kubeletDNS is the part of the kubelets' configuration that follows the cluster.
type kubeletDNS struct {
	ClusterDNS    []netip.Addr `json:"clusterDNS"`
	ClusterDomain string       `json:"clusterDomain"`
}

func (c Cluster) documents(dns netip.Addr) []document {
	clusterKind := metav1.TypeMeta{APIVersion: "kubeadm.k8s.io/v1beta4", Kind: "ClusterConfiguration"}
	cluster := clusterConfiguration{KubernetesVersion: c.Version}
	cluster.Networking.DNSDomain = c.Domain
	cluster.Networking.ServiceSubnet, cluster.Networking.PodSubnet = strings.Join(c.ServiceCIDRs, ","), strings.Join(c.PodCIDRs, ",")

	// kubeadm writes the cluster's CA to this file, and makes this folder.
	kubelet := newConfiguration(dns, c.Domain, "/etc/kubernetes/pki/ca.crt")
	kubelet.StaticPodPath = "/etc/kubernetes/manifests"

	return []document{
		{metav1.NamespacePublic, tokenapi.ConfigMapClusterInfo, tokenapi.KubeConfigKey, func(string) (string, error) {
			text, err := clientcmd.Write(clientcmdapi.Config{Clusters: map[string]*clientcmdapi.Cluster{"": {Server: c.Endpoint, CertificateAuthorityData: c.CA}}})
			return string(text), err
		}},
		{metav1.NamespaceSystem, kubeadmConfig, "ClusterConfiguration", func(current string) (string, error) {
			return merge(clusterKind, current, cluster)
		}},
		{metav1.NamespaceSystem, kubeletConfig, "kubelet", func(current string) (string, error) {
			return merge(kubelet, current, kubeletDNS{kubelet.ClusterDNS, kubelet.ClusterDomain})
		}},
	}
}

// merge returns the YAML document current with its missing fields taken from defaults, and
// with all fields of owned. If that changes nothing, the text stays as a user wrote it.
func merge[Defaults, Owned any](defaults Defaults, current string, owned Owned) (string, error) {
	given, err := yaml.YAMLToJSON([]byte(current))
	if err != nil {
		return "", err
	}
	if string(given) == "null" {
		given = []byte("{}")
	} else if given[0] != '{' {
		return "", errors.New("it is not a YAML mapping")
	}
	merged, err := json.Marshal(defaults)
	if err != nil {
		return "", err
	}
	enforced, err := json.Marshal(owned)
	if err != nil {
		return "", err
	}
	for _, layer := range [][]byte{given, enforced} {
		if merged, err = jsonpatch.MergePatch(merged, layer); err != nil {
			return "", err
		}
	}
	if jsonpatch.Equal(merged, given) {
		return current, nil
	}
	text, err := yaml.JSONToYAML(merged)
	return string(text), err
}
