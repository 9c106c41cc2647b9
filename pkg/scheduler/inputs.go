package scheduler

import (
	"fmt"

	"github.com/master/master/internal/files/userfile"
)

// checkInputs checks the files that upstream reads while it builds the extenders.
func (f *configFile) checkInputs() error {
	for i, extender := range f.Extenders {
		tls := extender.TLSConfig
		if tls == nil {
			continue
		}
		for _, input := range []struct {
			path   string
			inline []byte
		}{{tls.CAFile, tls.CAData}, {tls.CertFile, tls.CertData}, {tls.KeyFile, tls.KeyData}} {
			if len(input.inline) > 0 {
				continue
			}
			if err := userfile.CheckInputs(input.path); err != nil {
				return f.blame(fmt.Errorf("extenders[%d].tlsConfig: %w", i, err))
			}
		}
	}
	return nil
}
