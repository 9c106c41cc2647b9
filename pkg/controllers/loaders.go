package controllers

import (
	"cmp"
	"crypto/tls"
	"errors"
	"fmt"
	"slices"
	"strings"

	certutil "k8s.io/client-go/util/cert"
	"k8s.io/client-go/util/keyutil"
	"k8s.io/kubernetes/cmd/kube-controller-manager/app"
	"k8s.io/kubernetes/cmd/kube-controller-manager/names"
	controllerconfig "k8s.io/kubernetes/pkg/controller/apis/config"
	signerconfig "k8s.io/kubernetes/pkg/controller/certificates/signer/config"
	"k8s.io/kubernetes/pkg/controller/nodeipam/ipam"
	"k8s.io/kubernetes/pkg/serviceaccount"
	"k8s.io/kubernetes/pkg/volume"
	netutils "k8s.io/utils/net"

	"github.com/master/master/internal/files/userfile"
	"github.com/master/master/internal/upstream/flags"
	"github.com/master/master/pkg/config"
)

var limits = flags.Limits{
	Signed: []string{"terminated-pod-gc-threshold", "*node-eviction-rate", "large-cluster-size-threshold"},
	// With zero, these panic in a ticker, spin, or keep their controller from being built.
	Positive: []string{
		"horizontal-pod-autoscaler-sync-period", "node-monitor-period", "pvclaimbinder-sync-period",
		"legacy-service-account-token-clean-up-period",
	},
	Max: map[string]int64{"*concurrent-*-syncs": 100_000},
}

// load reports the mistakes that upstream finds only while it builds the chosen
// controllers, which it does after the Lease is won.
func load(cfg *controllerconfig.KubeControllerManagerConfiguration, chosen []string, args config.Args) error {
	var errs []error
	blame := func(err error, flag ...string) { errs = append(errs, flags.Blame(err, args, flag...)) }
	runs := func(controller string) bool { return slices.Contains(chosen, controller) }

	if shared := cfg.KubeCloudShared; runs(names.NodeIpamController) && shared.AllocateNodeCIDRs {
		if shared.CIDRAllocatorType != string(ipam.RangeAllocatorType) {
			blame(fmt.Errorf("only %s works without a cloud provider", ipam.RangeAllocatorType), "cidr-allocator-type")
		}
		blame(checkMaskSizes(cfg), "allocate-node-cidrs", "node-cidr-mask-size", "node-cidr-mask-size-ipv4", "node-cidr-mask-size-ipv6")
	}
	if signing := cfg.CSRSigningController; runs(names.CertificateSigningRequestSigningController) {
		for _, signer := range []struct {
			prefix string
			files  signerconfig.CSRSigningConfiguration
		}{
			{"cluster-signing", signerconfig.CSRSigningConfiguration{CertFile: signing.ClusterSigningCertFile, KeyFile: signing.ClusterSigningKeyFile}},
			{"cluster-signing-kube-apiserver-client", signing.KubeAPIServerClientSignerConfiguration},
			{"cluster-signing-kubelet-client", signing.KubeletClientSignerConfiguration},
			{"cluster-signing-kubelet-serving", signing.KubeletServingSignerConfiguration},
			{"cluster-signing-legacy-unknown", signing.LegacyUnknownSignerConfiguration},
		} {
			blame(loadSigner(signer.files), signer.prefix+"-cert-file", signer.prefix+"-key-file")
		}
	}
	if file := cfg.SAController.RootCAFile; file != "" && runs(names.RootCACertificatePublisherController) {
		blame(loadRootCA(file), "root-ca-file")
	}
	if file := cfg.SAController.ServiceAccountKeyFile; file != "" && runs(names.ServiceAccountTokenController) {
		blame(loadTokenKey(file), "service-account-private-key-file")
	}
	if runs(names.PersistentVolumeBinderController) {
		recycler := cfg.PersistentVolumeBinderController.VolumeConfiguration.PersistentVolumeRecyclerConfiguration
		blame(app.AttemptToLoadRecycler(recycler.PodTemplateFilePathHostPath, &volume.VolumeConfig{}), "pv-recycler-pod-template-filepath-hostpath")
		blame(app.AttemptToLoadRecycler(recycler.PodTemplateFilePathNFS, &volume.VolumeConfig{}), "pv-recycler-pod-template-filepath-nfs")
	}
	return errors.Join(errs...)
}

func loadRootCA(path string) error {
	data, err := userfile.ReadInput(path)
	if err == nil {
		_, err = certutil.ParseCertsPEM(data)
	}
	return err
}

func loadTokenKey(path string) error {
	data, err := userfile.ReadInput(path)
	if err != nil {
		return err
	}
	key, err := keyutil.ParsePrivateKeyPEM(data)
	if err == nil {
		_, err = serviceaccount.JWTTokenGenerator(serviceaccount.LegacyIssuer, key)
	}
	return err
}

func loadSigner(files signerconfig.CSRSigningConfiguration) error {
	if files.CertFile == "" || files.KeyFile == "" {
		return nil
	}
	if err := userfile.CheckInputs(files.CertFile, files.KeyFile); err != nil {
		return err
	}
	pair, err := tls.LoadX509KeyPair(files.CertFile, files.KeyFile)
	if err != nil {
		return fmt.Errorf("the certificate %s with the key %s: %w", files.CertFile, files.KeyFile, err)
	}
	if len(pair.Certificate) != 1 {
		return fmt.Errorf("%s has %d certificates; give a signer only its own", files.CertFile, len(pair.Certificate))
	}
	return nil
}

// These are upstream's default sizes of a node's mask, and the most bits by which an
// IPv6 one may exceed the mask of the cluster's range.
const (
	defaultMaskIPv4 = 24
	defaultMaskIPv6 = 64
	maxNodeBitsIPv6 = 16
)

// checkMaskSizes applies the rules of upstream's node IPAM controller, which cannot be
// built without listing the nodes.
func checkMaskSizes(cfg *controllerconfig.KubeControllerManagerConfiguration) error {
	ranges, err := netutils.ParseCIDRs(strings.Split(strings.TrimSpace(cfg.KubeCloudShared.ClusterCIDR), ","))
	if err != nil {
		return fmt.Errorf("there is no range to divide among the nodes; set podCIDRs: %w", err)
	}
	either, v4, v6 := int(cfg.NodeIPAMController.NodeCIDRMaskSize), int(cfg.NodeIPAMController.NodeCIDRMaskSizeIPv4), int(cfg.NodeIPAMController.NodeCIDRMaskSizeIPv6)
	if either != 0 && (len(ranges) > 1 || v4 != 0 || v6 != 0) {
		return errors.New("--node-cidr-mask-size is for a single range, and excludes --node-cidr-mask-size-ipv4 and -ipv6; use only those")
	}
	for _, pods := range ranges {
		least, most := pods.Mask.Size()
		size, otherFamily := cmp.Or(either, v4, defaultMaskIPv4), v6
		if netutils.IsIPv6CIDR(pods) {
			size, otherFamily, most = cmp.Or(either, v6, defaultMaskIPv6), v4, min(most, least+maxNodeBitsIPv6)
		}
		if len(ranges) == 1 && otherFamily != 0 {
			return fmt.Errorf("the only pod range is %s; remove the mask size of the other IP family", pods)
		}
		if size < least || size > most {
			return fmt.Errorf("the pod range %s cannot be divided into a /%d for each node; choose a mask size from %d to %d", pods, size, least, most)
		}
	}
	return nil
}
