package config

// Status configures the status port.
type Status struct {
	// CertFile is its serving certificate. Empty means one from the cluster's CA,
	// or in a process without the CA's key a self-signed one.
	CertFile Path `yaml:"certFile,omitempty"`
	// KeyFile is that certificate's key. It may be the same file.
	KeyFile Path `yaml:"keyFile,omitempty"`
	// ClientCAFile verifies callers' certificates. Empty means the cluster's client CA.
	ClientCAFile Path `yaml:"clientCAFile,omitempty"`
}

func (v *validator) monitoring() {
	status := v.cfg.Status
	v.check((status.CertFile == "") == (status.KeyFile == ""), "status.certFile", "goes together with status.keyFile; set both")
}
