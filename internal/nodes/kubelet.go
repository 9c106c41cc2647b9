package nodes

import (
	"net/netip"
	"os"
	"path"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	"sigs.k8s.io/yaml"

	"github.com/master/master/internal/files/bundle"
	"github.com/master/master/internal/files/systemd"
	"github.com/master/master/internal/pki"
)

// These are the paths that the kubelet's unit expects on the node.
const (
	InstallDir = "/etc/kubelet"
	UnitFile   = "kubelet.service"

	configFile    = "kubelet.yaml"
	bootstrapFile = "bootstrap.kubeconfig"
	clientCAFile  = "client-ca.crt"
	servingCAFile = "ca.crt"
	kubeconfig    = "/var/lib/kubelet/kubeconfig"
)

// Kubelet describes the kubelets that one set of files is for. Nothing in it
// names a node, so the set serves any number of them.
type Kubelet struct {
	PKI      pki.Store
	Endpoint string
	Token    string
	DNS      netip.Addr
	Domain   string
	Taints   []corev1.Taint
}

// configuration is the part of a KubeletConfiguration that differs from the
// defaults. Upstream's type would print every other field too, as zero.
type configuration struct {
	metav1.TypeMeta `json:",inline"`
	Authentication  struct {
		X509 struct {
			ClientCAFile string `json:"clientCAFile"`
		} `json:"x509"`
	} `json:"authentication"`
	StaticPodPath      string         `json:"staticPodPath,omitempty"`
	RotateCertificates bool           `json:"rotateCertificates"`
	ServerTLSBootstrap bool           `json:"serverTLSBootstrap"`
	ClusterDNS         []netip.Addr   `json:"clusterDNS"`
	ClusterDomain      string         `json:"clusterDomain"`
	CgroupDriver       string         `json:"cgroupDriver"`
	RegisterWithTaints []corev1.Taint `json:"registerWithTaints,omitempty"`
}

// Files returns all that a stock kubelet needs to join.
func (k Kubelet) Files() (files bundle.Files, err error) {
	files = bundle.Files{}
	if files[servingCAFile], err = os.ReadFile(k.PKI.CACert(pki.ServingCA)); err != nil {
		return nil, err
	}
	if files[clientCAFile], err = k.PKI.KubeletClientTrust(); err != nil {
		return nil, err
	}
	// This file also serves as kubeadm's discovery file.
	trusted, err := k.PKI.NodeTrust()
	if err != nil {
		return nil, err
	}
	files[bootstrapFile], err = pki.Kubeconfig("bootstrap",
		&clientcmdapi.Cluster{Server: k.Endpoint, CertificateAuthorityData: trusted}, &clientcmdapi.AuthInfo{Token: k.Token})
	if err != nil {
		return nil, err
	}
	if files[configFile], err = yaml.Marshal(k.configuration()); err != nil {
		return nil, err
	}
	files[UnitFile], err = unit().Render()
	return files, err
}

func (k Kubelet) configuration() configuration {
	// The kubelet resolves the CA's path relative to its configuration file.
	c := newConfiguration(k.DNS, k.Domain, clientCAFile)
	c.RegisterWithTaints = k.Taints
	return c
}

func newConfiguration(dns netip.Addr, domain, clientCA string) configuration {
	c := configuration{
		TypeMeta:           metav1.TypeMeta{APIVersion: "kubelet.config.k8s.io/v1beta1", Kind: "KubeletConfiguration"},
		RotateCertificates: true, ServerTLSBootstrap: true,
		ClusterDNS: []netip.Addr{dns}, ClusterDomain: domain,
		CgroupDriver: "systemd",
	}
	c.Authentication.X509.ClientCAFile = clientCA
	return c
}

func unit() systemd.Unit {
	return systemd.Unit{
		Description: "Kubernetes node agent",
		After:       []string{"containerd.service"},
		// systemd finds the kubelet in /usr/local/bin or /usr/bin.
		Command: []string{
			"kubelet",
			"--config=" + path.Join(InstallDir, configFile),
			"--bootstrap-kubeconfig=" + path.Join(InstallDir, bootstrapFile),
			"--kubeconfig=" + kubeconfig,
		},
	}
}
