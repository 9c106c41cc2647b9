package apiserver

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"slices"
	"strings"

	etcdtransport "go.etcd.io/etcd/client/pkg/v3/transport"
	apiextensions "k8s.io/apiextensions-apiserver/pkg/apiserver"
	authorizationload "k8s.io/apiserver/pkg/apis/apiserver/load"
	auditpolicy "k8s.io/apiserver/pkg/audit/policy"
	"k8s.io/apiserver/pkg/authentication/token/tokenfile"
	"k8s.io/apiserver/pkg/server/egressselector"
	serveroptions "k8s.io/apiserver/pkg/server/options"
	"k8s.io/apiserver/pkg/server/resourceconfig"
	utilfeature "k8s.io/apiserver/pkg/util/feature"
	"k8s.io/apiserver/pkg/util/webhook"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/transport"
	certutil "k8s.io/client-go/util/cert"
	"k8s.io/client-go/util/keyutil"
	cliflag "k8s.io/component-base/cli/flag"
	tracingapi "k8s.io/component-base/tracing/api/v1"
	aggregatorscheme "k8s.io/kube-aggregator/pkg/apiserver/scheme"
	"k8s.io/kubernetes/cmd/kube-apiserver/app/options"
	"k8s.io/kubernetes/pkg/api/legacyscheme"
	"k8s.io/kubernetes/pkg/auth/authorizer/abac"
	"k8s.io/kubernetes/pkg/controlplane"
	"k8s.io/kubernetes/pkg/controlplane/reconcilers"
	"k8s.io/kubernetes/pkg/kubeapiserver/authorizer/modes"

	"github.com/master/master/internal/files/userfile"
	"github.com/master/master/internal/kube/clientconfig"
	"github.com/master/master/internal/upstream/flags"
	"github.com/master/master/pkg/config"
)

// load reports the mistakes that upstream finds only while it builds a server. The ApplyTo
// methods that find them also open ports, create files and start goroutines, so load calls
// the loaders below those methods instead.
//
// What upstream would not load is passed over, so that a server that runs is never refused.
func load(ctx context.Context, o options.CompletedOptions, args config.Args) error {
	var errs []error
	blame := func(err error, names ...string) { errs = append(errs, flags.Blame(err, args, names...)) }

	serving := o.SecureServing
	blame(errorOf(cliflag.TLSVersion(serving.MinTLSVersion)), "tls-min-version")
	blame(errorOf(cliflag.TLSCipherSuites(serving.CipherSuites)), "tls-cipher-suites")
	blame(errorOf(cliflag.TLSCurvePreferences(serving.CurvePreferences)), "tls-curve-preferences")
	blame(loadKeyPair(serving.ServerCert.CertKey.CertFile, serving.ServerCert.CertKey.KeyFile), "tls-cert-file", "tls-private-key-file")
	for _, named := range serving.SNICertKeys {
		blame(loadKeyPair(named.CertFile, named.KeyFile), "tls-sni-cert-key")
	}
	if o.ProxyClientCertFile != "" && o.ProxyClientKeyFile != "" {
		blame(loadKeyPair(o.ProxyClientCertFile, o.ProxyClientKeyFile), "proxy-client-cert-file", "proxy-client-key-file")
	}
	kubelets := &transport.Config{TLS: transport.TLSConfig{CAFile: o.KubeletConfig.TLSClientConfig.CAFile}}
	blame(errorOf(transport.TLSConfigFor(kubelets)), "kubelet-certificate-authority")
	etcd := o.Etcd.StorageConfig.Transport
	blame(errorOf(etcdtransport.TLSInfo{CertFile: etcd.CertFile, KeyFile: etcd.KeyFile, TrustedCAFile: etcd.TrustedCAFile}.ClientConfig()),
		"etcd-cafile", "etcd-certfile", "etcd-keyfile")

	authn := o.Authentication
	blame(loadFile(certutil.NewPool, authn.ClientCert.ClientCA), "client-ca-file")
	blame(loadFile(certutil.NewPool, authn.RequestHeader.ClientCAFile), "requestheader-client-ca-file")
	blame(loadFile(tokenfile.NewCSV, authn.TokenFile.TokenFile), "token-auth-file")
	for _, file := range authn.ServiceAccounts.KeyFiles {
		blame(loadFile(keyutil.PublicKeysFromFile, file), "service-account-key-file")
	}
	blame(loadAuthentication(o), "authentication-config", "anonymous-auth", "oidc-issuer-url", "oidc-ca-file")
	if authn.WebHook.ConfigFile != "" {
		blame(loadWebhook(authn.WebHook.ConfigFile), "authentication-token-webhook-config-file")
		blame(oneOf(authn.WebHook.Version, "v1", "v1beta1"), "authentication-token-webhook-version")
	}

	authz := o.Authorization
	blame(loadAuthorization(authz.AuthorizationConfigurationFile), "authorization-config")
	if slices.Contains(authz.Modes, modes.ModeWebhook) {
		blame(loadWebhook(authz.WebhookConfigFile), "authorization-webhook-config-file")
		blame(oneOf(authz.WebhookVersion, "v1", "v1beta1"), "authorization-webhook-version")
	}
	blame(loadFile(abac.NewFromFile, authz.PolicyFile), "authorization-policy-file")

	if o.Audit.PolicyFile != "" {
		blame(loadFile(auditpolicy.LoadPolicyFromFile, o.Audit.PolicyFile), "audit-policy-file")
		blame(loadWebhook(o.Audit.WebhookOptions.ConfigFile), "audit-webhook-config-file")
	}
	blame(loadAdmission(o.Admission), "enable-admission-plugins", "admission-control", "admission-control-config-file")
	blame(loadEncryption(ctx, o.Etcd.EncryptionProviderConfigFilepath, o.Etcd.EncryptionProviderConfigAutomaticReload), "encryption-provider-config")
	blame(loadEgress(o.EgressSelector.ConfigFile), "egress-selector-config-file")
	blame(loadTracing(o.Traces.ConfigFile), "tracing-config-file")
	blame(loadRuntimeConfig(o.APIEnablement), "runtime-config")
	if server := o.GenericServerRunOptions; o.Features.EnablePriorityAndFairness && server.MaxRequestsInFlight+server.MaxMutatingRequestsInFlight <= 0 {
		blame(errors.New("the two limits must add up to more than zero, unless --enable-priority-and-fairness=false"),
			"max-requests-inflight", "max-mutating-requests-inflight")
	}
	if o.EndpointReconcilerType != "" {
		blame(oneOf(o.EndpointReconcilerType, reconcilers.AllTypes.Names()...), "endpoint-reconciler-type")
	}
	return errors.Join(errs...)
}

func errorOf[T any](_ T, err error) error { return err }

// loadFile calls a loader, unless no file is named.
func loadFile[T any](loader func(path string) (T, error), path string) error {
	if path == "" {
		return nil
	}
	return errorOf(loader(path))
}

func oneOf(value string, allowed ...string) error {
	if slices.Contains(allowed, value) {
		return nil
	}
	return fmt.Errorf("%q is not one of %s", value, strings.Join(allowed, ", "))
}

func loadSigningKey(o *options.ServerRunOptions) error {
	return loadFile(keyutil.PrivateKeyFromFile, o.ServiceAccountSigningKeyFile)
}

func loadKeyPair(certFile, keyFile string) error {
	if certFile == "" && keyFile == "" {
		return nil
	}
	if err := userfile.CheckInputs(certFile, keyFile); err != nil {
		return err
	}
	if _, err := tls.LoadX509KeyPair(certFile, keyFile); err != nil {
		return fmt.Errorf("the certificate %q with the key %q: %w", certFile, keyFile, err)
	}
	return nil
}

// loadAuthentication loads the configuration file, or the OIDC flags that stand for one.
func loadAuthentication(o options.CompletedOptions) error {
	// The CAs and keys are loaded apart. Here each CA would get a queue that nothing can stop.
	authn := *o.Authentication
	authn.ClientCert, authn.RequestHeader, authn.ServiceAccounts = nil, nil, nil
	return errorOf(authn.ToAuthenticationConfig())
}

func loadAuthorization(path string) error {
	if path == "" {
		return nil
	}
	file, err := authorizationload.LoadFromFile(path)
	if err != nil {
		return err
	}
	for _, authorizer := range file.Authorizers {
		if hook := authorizer.Webhook; hook != nil && hook.ConnectionInfo.KubeConfigFile != nil {
			if err := loadWebhook(*hook.ConnectionInfo.KubeConfigFile); err != nil {
				return fmt.Errorf("authorizer %s: %w", authorizer.Name, err)
			}
		}
	}
	return nil
}

// loadWebhook loads a webhook's kubeconfig and its credentials. It makes no connection.
func loadWebhook(kubeconfig string) error {
	if kubeconfig == "" {
		return nil
	}
	if err := clientconfig.CheckInputs(kubeconfig); err != nil {
		return err
	}
	client, err := webhook.LoadKubeconfig(kubeconfig, nil)
	if err == nil {
		_, _, err = rest.DefaultServerUrlFor(client)
	}
	if err == nil {
		_, err = rest.TLSConfigFor(client)
	}
	if err != nil {
		return fmt.Errorf("kubeconfig %s: %w", kubeconfig, err)
	}
	return nil
}

func loadEgress(path string) error {
	file, err := egressselector.ReadEgressSelectorConfiguration(path)
	if err != nil || file == nil {
		return err
	}
	for _, selection := range file.EgressSelections {
		if via := selection.Connection.Transport; via != nil && via.TCP != nil && via.TCP.TLSConfig != nil {
			files := via.TCP.TLSConfig
			if err := userfile.CheckInputs(files.CABundle, files.ClientCert, files.ClientKey); err != nil {
				return err
			}
		}
	}
	if err := egressselector.ValidateEgressSelectorConfiguration(file).ToAggregate(); err != nil {
		return err
	}
	return errorOf(egressselector.NewEgressSelector(file))
}

func loadTracing(path string) error {
	if path == "" {
		return nil
	}
	file, err := serveroptions.ReadTracingConfiguration(path)
	if err != nil {
		return err
	}
	return tracingapi.ValidateTracingConfiguration(file, utilfeature.DefaultFeatureGate, nil).ToAggregate()
}

// loadRuntimeConfig applies the flag to each of the three servers that kube-apiserver chains.
func loadRuntimeConfig(o *serveroptions.APIEnablementOptions) error {
	if err := errors.Join(o.Validate(legacyscheme.Scheme, apiextensions.Scheme, aggregatorscheme.Scheme)...); err != nil {
		return err
	}
	for _, scheme := range []resourceconfig.GroupVersionRegistry{legacyscheme.Scheme, apiextensions.Scheme, aggregatorscheme.Scheme} {
		if _, err := resourceconfig.MergeAPIResourceConfigs(controlplane.DefaultAPIResourceConfigSource(), o.RuntimeConfig, scheme); err != nil {
			return err
		}
	}
	return nil
}
