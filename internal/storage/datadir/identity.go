package datadir

// Datastore is where a cluster keeps its data.
type Datastore string

// The places.
const (
	Embedded Datastore = "embedded"
	External Datastore = "external"
)

// Identity holds the settings that a cluster's data depends on. A field is empty until
// its setting has worked, so that a mistake in a first start can still be corrected.
type Identity struct {
	Datastore  Datastore `json:"datastore,omitempty"`
	EtcdPrefix string    `json:"etcdPrefix,omitempty"`
	// ClusterUID is the UID of the namespace kube-system. It recognises an external etcd
	// at any address.
	ClusterUID   string   `json:"clusterUID,omitempty"`
	ServiceCIDRs []string `json:"serviceCIDRs,omitempty"`
	PodCIDRs     []string `json:"podCIDRs,omitempty"`
}
