// Package config is the schema of master's configuration file: its types,
// defaults and validation, and the rules by which arguments override each
// other. It knows nothing of upstream's flags; each component checks its own.
package config

import "time"

// The header of a configuration file.
const (
	APIVersion = "master/v1"
	Kind       = "MasterConfig"
)

// Config describes one master process. Start from [Default] or [Load].
type Config struct {
	// APIVersion can only be its default.
	APIVersion string `yaml:"apiVersion"`
	// Kind can only be its default.
	Kind string `yaml:"kind"`

	// Components names what to run. Empty means the default set.
	Components []string `yaml:"components,omitempty"`
	// With adds components to the set that runs.
	With []string `yaml:"with,omitempty"`
	// Without removes components from the set that runs.
	Without []string `yaml:"without,omitempty"`

	// BindAddress is the IP that the API server and the status port listen on.
	BindAddress string `yaml:"bindAddress,omitempty"`
	// SecurePort is the API server's port.
	SecurePort int `yaml:"securePort,omitempty"`
	// StatusPort serves health and metrics over HTTPS.
	StatusPort int `yaml:"statusPort,omitempty"`
	// AdvertiseAddress is the IP at which the cluster reaches this API server.
	// Empty means BindAddress or, when that is a wildcard, the address of the
	// default route.
	AdvertiseAddress string `yaml:"advertiseAddress,omitempty"`
	// Endpoint is the HOST[:PORT] written into files made for other hosts.
	// Empty means the advertised address.
	Endpoint string `yaml:"endpoint,omitempty"`
	// TLSSANs are further names and IPs for the serving certificate.
	TLSSANs []string `yaml:"tlsSANs,omitempty"`
	// ServiceCIDRs is the range of Service IPs, or one range for each IP family.
	ServiceCIDRs []string `yaml:"serviceCIDRs,omitempty"`
	// PodCIDRs is the range that is divided among nodes, or one for each IP family.
	PodCIDRs []string `yaml:"podCIDRs,omitempty"`
	// ClusterDomain is the DNS domain of Services, as in NAME.NAMESPACE.svc.DOMAIN.
	ClusterDomain string `yaml:"clusterDomain,omitempty"`

	// Kubeconfig names an API server to use instead of running one.
	Kubeconfig Path `yaml:"kubeconfig,omitempty"`
	// FeatureGates apply to every component of the process.
	FeatureGates map[string]bool `yaml:"featureGates,omitempty"`

	Logging      Logging      `yaml:"logging,omitempty"`
	Supervisor   Supervisor   `yaml:"supervisor,omitempty"`
	Status       Status       `yaml:"status,omitempty"`
	Certificates Certificates `yaml:"certificates,omitempty"`
	Snapshots    Snapshots    `yaml:"snapshots,omitempty"`
	Readiness    Readiness    `yaml:"readiness,omitempty"`

	// Client applies to every component that does not say otherwise.
	Client `yaml:",inline"`

	Etcd           Etcd           `yaml:"etcd,omitempty"`
	APIServer      APIServer      `yaml:"apiserver,omitempty"`
	Controllers    Controllers    `yaml:"controllers,omitempty"`
	Scheduler      Scheduler      `yaml:"scheduler,omitempty"`
	SimulatedNodes SimulatedNodes `yaml:"simulatedNodes,omitempty"`
	Addons         Addons         `yaml:"addons,omitempty"`
	Rebalancer     Rebalancer     `yaml:"rebalancer,omitempty"`
	GPUExtender    GPUExtender    `yaml:"gpuExtender,omitempty"`
	Tunnel         Tunnel         `yaml:"tunnel,omitempty"`

	NamespaceSecurity NamespaceSecurity `yaml:"namespaceSecurity,omitempty"`
	NodeLoadBalancer  NodeLoadBalancer  `yaml:"nodeLoadBalancer,omitempty"`

	file    string
	origins map[string]string
}

// Path is a file name. In a configuration file, a relative one is relative to
// that file.
type Path string

// Logging selects what is logged, and how.
type Logging struct {
	// Format is "text" or "json".
	Format string `yaml:"format,omitempty"`
	// Verbosity 0 logs changes of state, warnings and errors. From 1 up it adds
	// upstream's own log at that level.
	Verbosity int `yaml:"verbosity,omitempty"`
}

// Supervisor sets how failures are detected and retried.
type Supervisor struct {
	// InitialBackoff is the wait after a first failure. It doubles with each
	// further one.
	InitialBackoff time.Duration `yaml:"initialBackoff,omitempty"`
	// MaxBackoff is the longest wait between two attempts.
	MaxBackoff time.Duration `yaml:"maxBackoff,omitempty"`
	// StartTimeout is how long a component may stay Starting while its
	// dependencies are healthy. It doubles each time that it is exceeded.
	StartTimeout time.Duration `yaml:"startTimeout,omitempty"`
	// UnhealthyTimeout is how long a component may fail its health check while
	// its dependencies are healthy.
	UnhealthyTimeout time.Duration `yaml:"unhealthyTimeout,omitempty"`
}

// APIServer configures kube-apiserver.
type APIServer struct {
	// InterceptLeases sends each component's writes to its own Lease through admission
	// webhooks and policies, as kube-apiserver does. By default those writes are exempt.
	InterceptLeases bool `yaml:"interceptLeases,omitempty"`
	// Args are flags of kube-apiserver.
	Args Args `yaml:"args,omitempty"`
}
