package config

import (
	"fmt"
	"net/url"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/master/master/internal/files/agefile"
	"github.com/master/master/internal/telemetry/redact/userinfo"
)

// A shorter life would leave clients too little time to notice a renewal.
const minCertificateLifetime = 30 * time.Second

// Etcd configures the embedded datastore, or names an external one.
type Etcd struct {
	// Servers are the URLs of an etcd to use instead of running one.
	Servers []string `yaml:"servers,omitempty"`
	// CAFile holds the CA that verifies the external etcd's servers.
	CAFile Path `yaml:"caFile,omitempty"`
	// CertFile is the client certificate for the external etcd.
	CertFile Path `yaml:"certFile,omitempty"`
	// KeyFile is the key of that client certificate.
	KeyFile Path `yaml:"keyFile,omitempty"`
	// MinFreeSpace is a quantity such as 128Mi. Writes are refused while the disk
	// has less than this beyond the room that defragmentation needs.
	MinFreeSpace string `yaml:"minFreeSpace,omitempty"`
	// PeerPort is where the other masters reach this master's etcd. A single master
	// does not open it. Zero means 2380 if the API server has its default port, and
	// otherwise a port derived from the API server's, so that masters can share a
	// host.
	PeerPort int `yaml:"peerPort,omitempty"`
	// ClientPort is where a split API server reaches this master's etcd. It is open only
	// while there is such a unit. Zero means the port below the peer port.
	ClientPort int `yaml:"clientPort,omitempty"`
	// JoinFile is an invitation to join another master's cluster on the first start.
	JoinFile Path `yaml:"joinFile,omitempty"`
	// Args are flags of the embedded etcd.
	Args Args `yaml:"args,omitempty"`
}

// Certificates configures the certificates that master issues.
type Certificates struct {
	// Lifetime is how long the process's own certificates are valid. Each is
	// renewed once two thirds of that have passed.
	Lifetime time.Duration `yaml:"lifetime,omitempty"`
}

// Snapshots configures scheduled snapshots.
type Snapshots struct {
	// Interval is the time between scheduled snapshots. Zero turns them off.
	Interval time.Duration `yaml:"interval"`
	// Keep is how many scheduled snapshots are kept. Other snapshots are never removed.
	Keep int `yaml:"keep,omitempty"`
	// Directory holds the snapshots. Empty means snapshots/ in the data directory.
	Directory Path `yaml:"directory,omitempty"`
	// Command is a program and its arguments, run after each snapshot that the
	// process takes. The file's path replaces an argument "{}", or else comes last.
	Command []string `yaml:"command,omitempty"`
	// Recipients are age public keys to which every snapshot is encrypted. The private
	// key of any one of them restores it.
	Recipients []string `yaml:"recipients,omitempty"`
}

func (c *Config) setStorageDefaults() {
	c.Etcd.MinFreeSpace = "128Mi"
	c.Certificates.Lifetime = 365 * 24 * time.Hour
	c.Snapshots = Snapshots{Interval: 6 * time.Hour, Keep: 8}
}

func (v *validator) maintenance() {
	c := v.cfg
	v.check(c.Certificates.Lifetime >= minCertificateLifetime, "certificates.lifetime", fmt.Sprintf("must be at least %s", minCertificateLifetime))
	v.check(c.Snapshots.Interval == 0 || c.Snapshots.Interval >= time.Second, "snapshots.interval", "must be at least 1s, or 0 for no scheduled snapshots")
	v.check(c.Snapshots.Keep > 0, "snapshots.keep", "must be at least 1; for no scheduled snapshots, set interval to 0")
	v.check(len(c.Snapshots.Command) == 0 || c.Snapshots.Command[0] != "", "snapshots.command", "must begin with a program")
	_, err := agefile.ParseRecipients(c.Snapshots.Recipients)
	v.check(err == nil, "snapshots.recipients", fmt.Sprint(err))
	free, err := resource.ParseQuantity(c.Etcd.MinFreeSpace)
	v.check(err == nil && free.Sign() >= 0 && free.Cmp(resource.MustParse("1Ei")) <= 0, "etcd.minFreeSpace",
		fmt.Sprintf("want a size such as 128Mi or 2Gi, not %q", c.Etcd.MinFreeSpace))
	if port := c.Etcd.ClientPort; port != 0 {
		v.check(isPort(port) && port != c.SecurePort && port != c.StatusPort && port != c.Etcd.PeerPort, "etcd.clientPort",
			fmt.Sprintf("want a port from 1 to 65535 other than securePort, statusPort and etcd.peerPort, not %d", port))
	}
	if port := c.Etcd.PeerPort; port != 0 {
		v.check(isPort(port) && port != c.SecurePort && port != c.StatusPort, "etcd.peerPort",
			fmt.Sprintf("want a port from 1 to 65535 other than securePort and statusPort, not %d", port))
	}
}

func (v *validator) externalEtcd() {
	etcd := v.cfg.Etcd
	for i, server := range etcd.Servers {
		// The URL is not quoted back: it may hold a password.
		u, err := url.Parse(server)
		v.check(err == nil && slices.Contains([]string{"http", "https", "unix", "unixs"}, u.Scheme) && u.Host+u.Path != "" && userinfo.Hide(server) == server && u.User == nil,
			"etcd.servers", fmt.Sprintf("entry %d is not a URL such as https://etcd.example:2379", i+1))
	}
	v.check((etcd.CertFile == "") == (etcd.KeyFile == ""), "etcd.certFile", "goes together with etcd.keyFile; set both")
	if len(etcd.Servers) == 0 {
		v.check(etcd.CAFile == "", "etcd.caFile", "is for an external etcd; set etcd.servers too")
		v.check(etcd.CertFile == "", "etcd.certFile", "is for an external etcd; set etcd.servers too")
		return
	}
	v.check(len(etcd.Args) == 0, "etcd.servers", "runs no etcd, so etcd.args cannot apply; remove one of them")
	for _, field := range []string{"snapshots", "etcd.minFreeSpace", "etcd.peerPort", "etcd.joinFile"} {
		v.check(v.cfg.Origin(field) == OriginDefault, field, "is for the embedded etcd, which does not run with etcd.servers; remove one of them")
	}
	v.check(v.cfg.Kubeconfig == "", "etcd.servers", "cannot apply with kubeconfig, which runs no API server; remove one of them")
}
