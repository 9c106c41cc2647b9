package wiring

import (
	"github.com/master/master/internal/components"
	"github.com/master/master/internal/components/apiserver"
	"github.com/master/master/internal/election/runner"
	"github.com/master/master/internal/pki/credentials"
	"github.com/master/master/pkg/component"
	"github.com/master/master/pkg/config"
)

// The functions in this file decide what a component gets in a process that has
// the cluster's keys, and what it gets in any other.

// underLease returns a component that runs declared under its Lease.
func underLease(s *Spec, declared component.Component, section string, byDefault bool, alsoReads []string) components.Component {
	options := runner.Options{Defaults: s.Config.ClientArgs("", s.Config.Client), Kubeconfig: string(s.Config.Kubeconfig)}
	var dependsOn []string
	if s.HasKeys() {
		options.Kubeconfig = s.Dir.Kubeconfig(declared.Name)
	}
	if s.RunsAPIServer() {
		dependsOn = []string{apiserver.Name}
	} else if s.UsesAPIServerUnit() {
		options.Server = config.Args{{Name: "server", Value: s.ServerURL(), Origin: s.Config.Origin("without")}}
	}
	c := runner.New(declared, options)
	c.DependsOn, c.Section, c.Default, c.AlsoReads = dependsOn, section, byDefault, alsoReads
	return c
}

// isKnown reports whether a setting describes the cluster. When the API server
// runs elsewhere, our default is only a guess.
func isKnown(s *Spec, field string) bool {
	return s.HasKeys() || s.Config.Origin(field) != config.OriginDefault
}

// ifKnown returns ranges only if the setting is known, because a wrong pod range would
// be assigned to nodes permanently.
func ifKnown(s *Spec, field string, ranges []string) []string {
	if !isKnown(s, field) {
		return nil
	}
	return ranges
}

// pkiDir is empty in a process that does not have the cluster's keys.
func pkiDir(s *Spec) string {
	if !s.HasKeys() {
		return ""
	}
	return s.Dir.PKI()
}

// clusterTLS returns the TLS files for a server that other programs of the cluster call.
// Those programs trust the cluster's CA, not a CA that was configured for the status
// port.
func clusterTLS(s *Spec) credentials.ServerFiles {
	if s.HasKeys() {
		return credentials.StatusFiles(s.Dir)
	}
	status := s.Config.Status
	return credentials.ServerFiles{CertFile: string(status.CertFile), KeyFile: string(status.KeyFile), ClientCAFile: string(status.ClientCAFile)}
}
