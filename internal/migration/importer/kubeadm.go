package importer

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"

	"github.com/master/master/internal/files/userfile"
	"github.com/master/master/pkg/config"
)

const kubeadmGroup = "kubeadm.k8s.io/"

// kubeadmVersions are the versions whose fields this file knows.
var kubeadmVersions = []string{"v1beta3", "v1beta4"}

// checkKubeadmVersion refuses any other version, in which a field may have moved or mean something else.
func (c *conversion) checkKubeadmVersion(root *yaml.Node) error {
	header := userfile.Children(root)["apiVersion"]
	if version, fromKubeadm := strings.CutPrefix(header.Value, kubeadmGroup); fromKubeadm && !slices.Contains(kubeadmVersions, version) {
		return fmt.Errorf("%s:%d: master does not know the apiVersion %.100q, only kubeadm's %s; convert an older file with `kubeadm config migrate`, or use a newer master",
			c.file, header.Line, header.Value, strings.Join(kubeadmVersions, " and "))
	}
	return nil
}

// kubeadmCluster reads a ClusterConfiguration.
func (s source) kubeadmCluster() {
	carry(s, "controlPlaneEndpoint", "endpoint", func(cfg *config.Config, endpoint string) { cfg.Endpoint = endpoint })
	carry(s, "apiServer.certSANs", "tlsSANs", func(cfg *config.Config, names []string) { cfg.TLSSANs = names })
	carry(s, "networking.serviceSubnet", "serviceCIDRs", func(cfg *config.Config, list string) { cfg.ServiceCIDRs = commaList(list) })
	carry(s, "networking.podSubnet", "podCIDRs", func(cfg *config.Config, list string) { cfg.PodCIDRs = commaList(list) })
	carry(s, "networking.dnsDomain", "clusterDomain", func(cfg *config.Config, domain string) { cfg.ClusterDomain = cmp.Or(domain, cfg.ClusterDomain) })
	carry(s, "certificateValidityPeriod", "certificates.lifetime", func(cfg *config.Config, life time.Duration) { cfg.Certificates.Lifetime = life })
	s.carryFlag("clusterName", "cluster-name", controllersArgs)
	s.carryArgs("apiServer.extraArgs", apiserverArgs)
	s.carryArgs("controllerManager.extraArgs", controllersArgs)
	s.carryArgs("scheduler.extraArgs", schedulerArgs)
	s.carryArgs("etcd.local.extraArgs", etcdArgs)
	s.externalEtcd("etcd.external.endpoints", "etcd.external.caFile", "etcd.external.certFile", "etcd.external.keyFile")

	s.refuse("kubernetesVersion", "master runs the version that it was built with")
	s.refuse("featureGates", "these are kubeadm's own gates, not Kubernetes'")
	for _, path := range []string{"certificatesDir", "etcd.local.dataDir"} {
		s.refuse(path, "master keeps this in its data directory")
	}
	for _, section := range []string{"apiServer", "controllerManager", "scheduler"} {
		s.refuse(section+".extraVolumes", "master runs in no pod, and reads the host's files directly")
	}
}

// kubeadmInit reads the InitConfiguration that often shares its file.
func (s source) kubeadmInit() {
	carry(s, "localAPIEndpoint.bindPort", "securePort", func(cfg *config.Config, port int) { cfg.SecurePort = port })
	carry(s, "localAPIEndpoint.advertiseAddress", "advertiseAddress", func(cfg *config.Config, ip string) { cfg.AdvertiseAddress = ip })
	s.refuse("bootstrapTokens", "make them with `master token create`")
}

func commaList(text string) []string { return strings.Split(strings.ReplaceAll(text, " ", ""), ",") }
