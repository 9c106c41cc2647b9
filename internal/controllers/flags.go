package controllers

import (
	"path/filepath"

	"github.com/master/master/internal/pki"
	"github.com/master/master/internal/upstream/flags"
	"github.com/master/master/pkg/config"
)

// signers gives each of upstream's signers its CA. The legacy signer gets none:
// it would sign anything, a certificate for the API server's own name included.
var signers = []struct {
	name      string
	authority pki.Authority
}{
	{"kube-apiserver-client", pki.ClientCA},
	{"kubelet-client", pki.ClientCA},
	{"kubelet-serving", pki.KubeletServingCA},
}

func (o Options) flags() config.Args {
	defaults := flags.Defaults(
		"leader-elect-resource-name", "kube-controller-manager",
		"controllers", "*,bootstrap-signer-controller,token-cleaner-controller",
		"use-service-account-credentials", "true",
		// Upstream creates this directory, by default under /usr.
		"flex-volume-plugin-dir", filepath.Join(o.ScratchDir, "flexvolume"),
	)
	if o.PKI != "" {
		defaults = append(defaults, flags.Defaults(
			"root-ca-file", o.PKI.CACert(pki.ServingCA),
			"service-account-private-key-file", o.PKI.ServiceAccountKey(),
		)...)
	}
	// Upstream refuses one CA for all signers beside a CA for each.
	if o.PKI != "" && len(o.Args.Only("cluster-signing-cert-file")) == 0 {
		for _, signer := range signers {
			defaults = append(defaults, flags.Defaults(
				"cluster-signing-"+signer.name+"-cert-file", o.PKI.CACert(signer.authority),
				"cluster-signing-"+signer.name+"-key-file", o.PKI.CAKey(signer.authority),
			)...)
		}
	}
	return defaults.Override(o.Settings).Override(o.Args)
}
