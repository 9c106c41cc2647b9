package addons

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strconv"

	certutil "k8s.io/client-go/util/cert"

	"github.com/master/master/internal/components/builtin"
	"github.com/master/master/internal/files/userfile"
	"github.com/master/master/pkg/config"
)

const metricsServer = "metrics-server"

// Kubelets describes the kubelets that metrics-server measures.
type Kubelets struct {
	// CAFile holds the CA with which the API server verifies them. It is empty if the
	// API server runs elsewhere.
	CAFile string
	// SimulatedNodes tells whether the cluster can have any.
	SimulatedNodes config.SimulatedNodes
}

// SkipsMetricsServer reports whether metrics-server is named, but left out because every
// node is simulated. Its API could never become available there, and an unavailable API
// keeps namespaces from being deleted.
func (o Options) SkipsMetricsServer() bool {
	simulated := o.Kubelets.SimulatedNodes
	return slices.Contains(o.Builtin, metricsServer) && simulated.Count > 0 && !simulated.AllowRealNodes
}

func (o Options) appliesMetricsServer() bool {
	return slices.Contains(o.Builtin, metricsServer) && !o.SkipsMetricsServer()
}

func (o Options) kubeletCAFile() string { return cmp.Or(string(o.KubeletCAFile), o.Kubelets.CAFile) }

// kubeletCAFiles lists the CA's file if it is the user's. Snapshots have the API server's already.
func (o Options) kubeletCAFiles() []string {
	if !o.appliesMetricsServer() || o.KubeletCAFile == "" {
		return nil
	}
	return []string{string(o.KubeletCAFile)}
}

func (o Options) metricsServerSettings() config.Args {
	if !o.appliesMetricsServer() {
		return nil
	}
	return config.Args{o.Origins.Arg("kubelet-ca-file", o.kubeletCAFile(), "addons.kubeletCAFile")}
}

// readKubeletCA returns only the file's certificates, because they are published in a
// ConfigMap and the file may hold a key too.
func (o Options) readKubeletCA() (string, error) {
	if !o.appliesMetricsServer() {
		return "", nil
	}
	path := o.kubeletCAFile()
	if path == "" {
		return "", errors.New("metrics-server needs the kubelets' CA in a process without its API server; " +
			"set addons.kubeletCAFile to a copy of the master's pki/kubelet-serving-ca.crt, as `master split addons` does")
	}
	data, err := userfile.ReadInput(path)
	if errors.Is(err, fs.ErrNotExist) && o.KubeletCAFile == "" {
		// Before the first start there is no CA to validate. Later, the API server does not run without it.
		return "", nil
	} else if err != nil {
		return "", fmt.Errorf("%s: addons.kubeletCAFile: %w", o.Origins.Of("addons.kubeletCAFile"), err)
	}
	certificates, err := certutil.ParseCertsPEM(data)
	if err != nil {
		return "", fmt.Errorf("%s: addons.kubeletCAFile: want PEM certificates in %s: %w", o.Origins.Of("addons.kubeletCAFile"), path, err)
	}
	data, err = certutil.EncodeCertificates(certificates...)
	return string(data), err
}

// splitPlan lets a split unit make the same choices about metrics-server as the master.
func (o Options) splitPlan() builtin.Plan {
	return builtin.Plan{ConfigureUnit: func(unit *config.Config, _ builtin.Master) {
		// The unit gets the CA in any case, so that metrics-server can be added to it later.
		unit.Addons.KubeletCAFile = config.Path(o.kubeletCAFile())
		if o.SkipsMetricsServer() {
			unit.SimulatedNodes.Count = o.Kubelets.SimulatedNodes.Count
		}
	}}
}

// QuotedKubeletCA returns the CA as a YAML string.
func (c Cluster) QuotedKubeletCA() string { return strconv.Quote(c.KubeletCA) }

// KubeletCADigest changes with the CA, which metrics-server reads only at startup.
func (c Cluster) KubeletCADigest() string { return digest(c.KubeletCA)[:16] }
