package importer

import (
	"net"
	"strconv"

	"github.com/master/master/internal/components/namespacesecurity"
	"github.com/master/master/pkg/config"
)

// openShift reads an OpenShift 3 master-config.yaml.
func (s source) openShift() {
	carry(s, "servingInfo.bindAddress", "bindAddress", func(cfg *config.Config, address string) {
		host, port, _ := net.SplitHostPort(address) // validation refuses the empty parts
		cfg.SetOrigin("securePort", cfg.Origin("bindAddress"))
		cfg.SecurePort, _ = strconv.Atoi(port)
		if cfg.BindAddress = host; host == "" {
			cfg.BindAddress = "0.0.0.0"
		}
	})

	const kube = "kubernetesMasterConfig."
	carry(s, kube+"masterIP", "advertiseAddress", func(cfg *config.Config, ip string) { cfg.AdvertiseAddress = ip })
	carry(s, kube+"servicesSubnet", "serviceCIDRs", func(cfg *config.Config, cidr string) { cfg.ServiceCIDRs = []string{cidr} })
	carry(s, "networkConfig.clusterNetworkCIDR", "podCIDRs", func(cfg *config.Config, cidr string) { cfg.PodCIDRs = []string{cidr} })
	s.carryFlag(kube+"servicesNodePortRange", "service-node-port-range", apiserverArgs)
	s.carryArgs(kube+"apiServerArguments", apiserverArgs)
	s.carryArgs(kube+"controllerArguments", controllersArgs)
	s.carryArgs(kube+"schedulerArguments", schedulerArgs)
	s.refuse(kube+"schedulerConfigFile", "Kubernetes no longer reads a scheduler Policy; write a KubeSchedulerConfiguration and name it in scheduler.configFile", "")
	s.externalEtcd("etcdClientInfo.urls", "etcdClientInfo.ca", "etcdClientInfo.certFile", "etcdClientInfo.keyFile")

	const client = "masterClients.openshiftLoopbackClientConnectionOverrides."
	carry(s, client+"qps", "clientConnection.qps", func(cfg *config.Config, qps float32) { cfg.ClientConnection.QPS = qps })
	carry(s, client+"burst", "clientConnection.burst", func(cfg *config.Config, burst int) { cfg.ClientConnection.Burst = burst })
	carry(s, client+"contentType", "clientConnection.contentType", func(cfg *config.Config, kind string) { cfg.ClientConnection.ContentType = kind })
	carry(s, client+"acceptContentTypes", "clientConnection.acceptContentTypes", func(cfg *config.Config, kinds string) { cfg.ClientConnection.AcceptContentTypes = kinds })
	s.refuse("masterClients.openshiftLoopbackKubeConfig", "master issues each component its own credentials", "")

	const election, lease = "controllerConfig.election.", "controllers.leaderElection."
	carry(s, election+"lockName", lease+"resourceName", func(cfg *config.Config, name string) { cfg.Controllers.LeaderElection.ResourceName = name })
	carry(s, election+"lockNamespace", lease+"resourceNamespace", func(cfg *config.Config, name string) { cfg.Controllers.LeaderElection.ResourceNamespace = name })
	s.refuse(election+"lockResource", "the lock is always a Lease, which does not exclude the holder of a ConfigMap or Endpoints lock")

	const allocator = "projectConfig.securityAllocator."
	carry(s, allocator+"uidAllocatorRange", "namespaceSecurity.uidRange", func(cfg *config.Config, pool string) {
		cfg.With, cfg.NamespaceSecurity.UIDRange = []string{namespacesecurity.Name}, pool
	})
	s.refuse(allocator+"mcsAllocatorRange", "labels always come from s0:/2", "s0:/2")
	s.refuse(allocator+"mcsLabelsPerProject", "labels are always 5 apart", "5")
}

// carryFlag turns the value at path into one of upstream's flags.
func (s source) carryFlag(path, flag string, target argsOf) {
	carry(s, path, path, func(cfg *config.Config, value string) {
		*target(cfg) = append(*target(cfg), config.Arg{Name: flag, Value: value, Origin: cfg.Origin(path)})
	})
}

func (s source) externalEtcd(urls, ca, cert, key string) {
	carry(s, urls, "etcd.servers", func(cfg *config.Config, servers []string) { cfg.Etcd.Servers = servers })
	s.etcdFiles(ca, cert, key)
}

func (s source) etcdFiles(ca, cert, key string) {
	s.carryFile(ca, "etcd.caFile", func(cfg *config.Config) *config.Path { return &cfg.Etcd.CAFile })
	s.carryFile(cert, "etcd.certFile", func(cfg *config.Config) *config.Path { return &cfg.Etcd.CertFile })
	s.carryFile(key, "etcd.keyFile", func(cfg *config.Config) *config.Path { return &cfg.Etcd.KeyFile })
}
