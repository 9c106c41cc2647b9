package controllers

import (
	"path/filepath"
	"slices"
	"strings"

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

// flags returns the main component's final flags.
func (m manager) flags() config.Args {
	defaults := flags.Defaults(
		"leader-elect-resource-name", "kube-controller-manager",
		"controllers", "*,bootstrap-signer-controller,token-cleaner-controller",
		"use-service-account-credentials", "true",
	)
	if m.ScratchDir != "" {
		// Upstream creates this directory, by default under /usr.
		defaults = append(defaults, flags.Defaults("flex-volume-plugin-dir", filepath.Join(m.ScratchDir, "flexvolume"))...)
	}
	return slices.Concat(defaults, m.keyFlags()).Override(m.settings()).Override(m.Args)
}

// keyFlags name the cluster's CA and keys, if this process has them.
func (m manager) keyFlags() config.Args {
	if m.PKIDir == "" {
		return nil
	}
	store := pki.Store(m.PKIDir)
	keys := flags.Defaults("root-ca-file", store.CACert(pki.ServingCA), "service-account-private-key-file", store.ServiceAccountKey())
	// Upstream refuses one CA for all signers beside a CA for each.
	if len(m.Args.Only("cluster-signing-cert-file")) > 0 {
		return keys
	}
	for _, signer := range signers {
		keys = append(keys, flags.Defaults(
			"cluster-signing-"+signer.name+"-cert-file", store.SigningCert(signer.authority),
			"cluster-signing-"+signer.name+"-key-file", store.CAKey(signer.authority),
		)...)
	}
	return keys
}

// settings returns the flags that master's own settings imply.
func (m manager) settings() config.Args {
	settings := m.origins.ClientArgs("controllers", m.Client)
	if len(m.PodCIDRs) > 0 {
		settings = append(settings,
			m.origins.Arg("allocate-node-cidrs", "true", "podCIDRs"),
			m.origins.Arg("cluster-cidr", strings.Join(m.PodCIDRs, ","), "podCIDRs"))
	}
	if len(m.ServiceCIDRs) > 0 {
		settings = append(settings, m.origins.Arg("service-cluster-ip-range", strings.Join(m.ServiceCIDRs, ","), "serviceCIDRs"))
	}
	return settings
}
