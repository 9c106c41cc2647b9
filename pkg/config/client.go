package config

import (
	"strconv"
	"time"
)

// Client holds the settings that every component with a Lease has. A field left at
// its zero value is inherited from the source with the next lower precedence.
type Client struct {
	ClientConnection ClientConnection `yaml:"clientConnection,omitempty"`
	LeaderElection   LeaderElection   `yaml:"leaderElection,omitempty"`
}

// ClientConnection configures a component's API client, with upstream's field names.
type ClientConnection struct {
	// Kubeconfig replaces the credentials that the component would be given.
	Kubeconfig Path `yaml:"kubeconfig,omitempty"`
	// QPS limits each client's requests per second. Negative means no limit.
	QPS float32 `yaml:"qps,omitempty"`
	// Burst is how many requests a client may send in a burst above QPS.
	Burst int `yaml:"burst,omitempty"`
	// ContentType is the encoding of requests.
	ContentType string `yaml:"contentType,omitempty"`
	// AcceptContentTypes is the Accept header of requests.
	AcceptContentTypes string `yaml:"acceptContentTypes,omitempty"`
}

// LeaderElection describes a component's Lease, under upstream's field names.
type LeaderElection struct {
	// LeaderElect can be set to false to run the component without a Lease.
	LeaderElect *bool `yaml:"leaderElect,omitempty"`
	// LeaseDuration is how long a standby waits after the last renewal that it saw
	// before it takes the Lease.
	LeaseDuration time.Duration `yaml:"leaseDuration,omitempty"`
	// RenewDeadline is how long a leader keeps writing without a renewal.
	RenewDeadline time.Duration `yaml:"renewDeadline,omitempty"`
	// RetryPeriod is the interval between renewals.
	RetryPeriod time.Duration `yaml:"retryPeriod,omitempty"`
	// ResourceLock can only be "leases".
	ResourceLock string `yaml:"resourceLock,omitempty"`
	// ResourceName is the Lease's name.
	ResourceName string `yaml:"resourceName,omitempty"`
	// ResourceNamespace is the Lease's namespace.
	ResourceNamespace string `yaml:"resourceNamespace,omitempty"`
}

// AsArgs expresses the fields that are set as upstream's flags, so that one rule
// of precedence serves settings and arguments alike. origin is given a field's
// path, such as "clientConnection.qps", and says where it was set.
func (c Client) AsArgs(origin func(field string) string) Args {
	var args Args
	add := func(isSet bool, field, flag, value string) {
		if isSet {
			args = append(args, Arg{Name: flag, Value: value, Origin: origin(field)})
		}
	}
	conn, lease := c.ClientConnection, c.LeaderElection
	add(conn.Kubeconfig != "", "clientConnection.kubeconfig", "kubeconfig", string(conn.Kubeconfig))
	add(conn.QPS != 0, "clientConnection.qps", "kube-api-qps", strconv.FormatFloat(float64(conn.QPS), 'f', -1, 32))
	add(conn.Burst != 0, "clientConnection.burst", "kube-api-burst", strconv.Itoa(conn.Burst))
	add(conn.ContentType != "", "clientConnection.contentType", "kube-api-content-type", conn.ContentType)
	add(conn.AcceptContentTypes != "", "clientConnection.acceptContentTypes", "kube-api-accept-content-types", conn.AcceptContentTypes)
	if lease.LeaderElect != nil {
		add(true, "leaderElection.leaderElect", "leader-elect", strconv.FormatBool(*lease.LeaderElect))
	}
	add(lease.LeaseDuration != 0, "leaderElection.leaseDuration", "leader-elect-lease-duration", lease.LeaseDuration.String())
	add(lease.RenewDeadline != 0, "leaderElection.renewDeadline", "leader-elect-renew-deadline", lease.RenewDeadline.String())
	add(lease.RetryPeriod != 0, "leaderElection.retryPeriod", "leader-elect-retry-period", lease.RetryPeriod.String())
	add(lease.ResourceLock != "", "leaderElection.resourceLock", "leader-elect-resource-lock", lease.ResourceLock)
	add(lease.ResourceName != "", "leaderElection.resourceName", "leader-elect-resource-name", lease.ResourceName)
	add(lease.ResourceNamespace != "", "leaderElection.resourceNamespace", "leader-elect-resource-namespace", lease.ResourceNamespace)
	return args
}

// ClientArgs is [Client.AsArgs] for the settings found under a section of c,
// such as "scheduler". The empty section is the top level.
func (c *Config) ClientArgs(section string, client Client) Args {
	return client.AsArgs(func(field string) string { return c.Origin(joinPath(section, field)) })
}
