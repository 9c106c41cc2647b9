package config

import (
	"fmt"
	"net"
	"net/url"
	"path/filepath"
	"slices"
	"strconv"
)

// Readiness configures what `master wait` waits for, besides the components and
// the add-ons, and what the process does when all of that is first ready.
type Readiness struct {
	// Gates must all pass.
	Gates []Gate `yaml:"gates,omitempty"`
	// Snapshot saves an etcd snapshot the first time that the cluster is ready.
	Snapshot bool `yaml:"snapshot,omitempty"`
	// MarkerFile is a file to write once the cluster is first ready, after any
	// snapshot. A later start writes it again if it is missing. The path must be
	// absolute.
	MarkerFile string `yaml:"markerFile,omitempty"`
}

// Gate is one condition. Set one of Workload, Nodes, URL, Socket and TCP.
type Gate struct {
	// Workload must exist and be ready.
	Workload *Workload `yaml:"workload,omitempty"`
	// Nodes is how many nodes must be Ready.
	Nodes int `yaml:"nodes,omitempty"`
	// URL must answer a GET with a 2xx status.
	URL string `yaml:"url,omitempty"`
	// CAFile verifies URL in place of the system's roots.
	CAFile Path `yaml:"caFile,omitempty"`
	// Socket is the absolute path of a Unix socket whose server must answer.
	Socket string `yaml:"socket,omitempty"`
	// TCP is a HOST:PORT that must accept a connection.
	TCP string `yaml:"tcp,omitempty"`
}

// Workload names an object in the cluster.
type Workload struct {
	// APIVersion may be left out for a Deployment, DaemonSet, StatefulSet or ReplicaSet.
	APIVersion string `yaml:"apiVersion,omitempty"`
	Kind       string `yaml:"kind"`
	// Namespace is "default" when empty.
	Namespace string `yaml:"namespace,omitempty"`
	Name      string `yaml:"name"`
}

func (v *validator) readiness() {
	readiness := v.cfg.Readiness
	// MarkerFile is not a Path, because snapshots include the file that each Path names.
	v.check(readiness.MarkerFile == "" || filepath.IsAbs(readiness.MarkerFile), "readiness.markerFile", "want an absolute path, such as /run/master/ready")
	v.check(!readiness.Snapshot || v.cfg.Kubeconfig == "" && len(v.cfg.Etcd.Servers) == 0, "readiness.snapshot",
		"needs the embedded etcd, which does not run with kubeconfig or etcd.servers; remove it")
	for i, gate := range readiness.Gates {
		v.gate(fmt.Sprintf("readiness.gates[%d]", i), gate)
	}
}

func (v *validator) gate(field string, gate Gate) {
	chosen := slices.DeleteFunc([]bool{gate.Workload != nil, gate.Nodes != 0, gate.URL != "", gate.Socket != "", gate.TCP != ""},
		func(isSet bool) bool { return !isSet })
	v.check(len(chosen) == 1, field, "want exactly one of workload, nodes (above zero), url, socket and tcp; give each gate its own list item")
	v.check(gate.Nodes >= 0, field+".nodes", "must be above zero")
	if workload := gate.Workload; workload != nil {
		v.check(workload.Kind != "" && workload.Name != "", field+".workload", "want a kind and a name")
		v.check(workload.APIVersion != "" || slices.Contains([]string{"", "Deployment", "DaemonSet", "StatefulSet", "ReplicaSet"}, workload.Kind),
			field+".workload", fmt.Sprintf("want an apiVersion for the kind %q; only Deployment, DaemonSet, StatefulSet and ReplicaSet need none", workload.Kind))
	}
	// The URL is not quoted back: it may hold a password.
	address, err := url.Parse(gate.URL)
	v.check(gate.URL == "" || err == nil && (address.Scheme == "http" || address.Scheme == "https") && address.Host != "",
		field+".url", "want a URL that begins with http:// or https://")
	v.check(gate.CAFile == "" || err == nil && address.Scheme == "https", field+".caFile", "applies only to an https url")
	v.check(gate.Socket == "" || filepath.IsAbs(gate.Socket), field+".socket", "want an absolute path, without unix://")
	if gate.TCP != "" {
		host, portText, _ := net.SplitHostPort(gate.TCP)
		port, _ := strconv.Atoi(portText)
		v.check(isHost(host) && isPort(port), field+".tcp", fmt.Sprintf("want HOST:PORT, not %q", gate.TCP))
	}
}
