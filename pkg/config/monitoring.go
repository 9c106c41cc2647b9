package config

import (
	"crypto/tls"
	"fmt"

	certutil "k8s.io/client-go/util/cert"

	"github.com/master/master/internal/files/userfile"
)

// Status configures the status port.
type Status struct {
	// CertFile is the status port's serving certificate. If it is empty, master issues
	// one from the cluster's CA, or a self-signed one if the process lacks the CA's
	// key.
	CertFile Path `yaml:"certFile,omitempty"`
	// KeyFile is the serving certificate's key. It may be the same file as CertFile.
	KeyFile Path `yaml:"keyFile,omitempty"`
	// ClientCAFile verifies callers' certificates. Empty means the cluster's client CA.
	ClientCAFile Path `yaml:"clientCAFile,omitempty"`
	// Profiling serves Go's profiles to administrators, under /debug/pprof/.
	Profiling bool `yaml:"profiling,omitempty"`
	// SchedulerPort serves the scheduler's health and metrics as the stock
	// program does on 10259. Zero means no such port.
	SchedulerPort int `yaml:"schedulerPort,omitempty"`
	// ControllersPort serves the controllers' health and metrics as the stock program
	// does on 10257. Zero means no such port.
	ControllersPort int `yaml:"controllersPort,omitempty"`
}

// statusFiles loads the status port's TLS files, because no component would report
// their errors.
func (v *validator) statusFiles() {
	status := v.cfg.Status
	v.check((status.CertFile == "") == (status.KeyFile == ""), "status.certFile", "goes together with status.keyFile; set both")
	if status.CertFile != "" && status.KeyFile != "" {
		err := userfile.CheckInputs(string(status.CertFile), string(status.KeyFile))
		if err == nil {
			_, err = tls.LoadX509KeyPair(string(status.CertFile), string(status.KeyFile))
		}
		v.check(err == nil, "status.certFile", fmt.Sprintf("want a PEM certificate whose key is in status.keyFile: %v", err))
	}
	if status.ClientCAFile != "" {
		data, err := userfile.ReadInput(string(status.ClientCAFile))
		if err == nil {
			_, err = certutil.ParseCertsPEM(data)
		}
		v.check(err == nil, "status.clientCAFile", fmt.Sprintf("want PEM certificates: %v", err))
	}
}

func (v *validator) stockPorts() {
	status := v.cfg.Status
	taken := map[int]string{v.cfg.SecurePort: "securePort", v.cfg.StatusPort: "statusPort"}
	stockPort := func(field string, port int) {
		if port == 0 {
			return
		}
		v.check(isPort(port), field, fmt.Sprintf("want a port from 1 to 65535, or 0 for none, not %d", port))
		v.check(taken[port] == "", field, "is the same as "+taken[port]+"; change one of them")
		taken[port] = field
	}
	stockPort("status.schedulerPort", status.SchedulerPort)
	stockPort("status.controllersPort", status.ControllersPort)
}
