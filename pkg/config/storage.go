package config

import (
	"fmt"
	"net/url"
	"slices"
)

// Etcd configures the embedded datastore, or names an external one.
type Etcd struct {
	// Servers are the URLs of an etcd to use instead of running one.
	Servers []string `yaml:"servers,omitempty"`
	// CAFile verifies those servers.
	CAFile Path `yaml:"caFile,omitempty"`
	// CertFile is the client certificate presented to them.
	CertFile Path `yaml:"certFile,omitempty"`
	// KeyFile is its key.
	KeyFile Path `yaml:"keyFile,omitempty"`
	// Args are flags of the embedded etcd.
	Args Args `yaml:"args,omitempty"`
}

// Certificates configures the certificates that master issues.
type Certificates struct{}

// Snapshots configures scheduled snapshots.
type Snapshots struct{}

func (c *Config) setStorageDefaults() {}

func (v *validator) datastore() {
	etcd := v.cfg.Etcd
	for i, server := range etcd.Servers {
		// The URL is not quoted back: it may hold a password.
		u, err := url.Parse(server)
		v.check(err == nil && slices.Contains([]string{"http", "https", "unix", "unixs"}, u.Scheme) && u.Host+u.Path != "" && u.User == nil,
			"etcd.servers", fmt.Sprintf("entry %d is not a URL such as https://etcd.example:2379", i+1))
	}
	v.check((etcd.CertFile == "") == (etcd.KeyFile == ""), "etcd.certFile", "goes together with etcd.keyFile; set both")
	if len(etcd.Servers) == 0 {
		v.check(etcd.CAFile == "", "etcd.caFile", "is for an external etcd; set etcd.servers too")
		v.check(etcd.CertFile == "", "etcd.certFile", "is for an external etcd; set etcd.servers too")
		return
	}
	v.check(len(etcd.Args) == 0, "etcd.servers", "runs no etcd, so etcd.args cannot apply; remove one of them")
	v.check(v.cfg.Kubeconfig == "", "etcd.servers", "cannot apply with kubeconfig, which runs no API server; remove one of them")
}
