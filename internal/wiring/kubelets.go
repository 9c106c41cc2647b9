package wiring

import (
	"cmp"

	"github.com/master/master/internal/components/addons"
	"github.com/master/master/internal/pki"
)

// kubelets returns what this process knows about the cluster's kubelets.
func kubelets(s *Spec) addons.Kubelets {
	known := addons.Kubelets{SimulatedNodes: s.Config.SimulatedNodes}
	if s.HasKeys() {
		override, _ := s.Config.APIServer.Args.Last("kubelet-certificate-authority")
		known.CAFile = cmp.Or(override.Value, s.PKI().CACert(pki.KubeletServingCA))
	}
	return known
}
