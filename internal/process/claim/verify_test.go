package claim

import (
	"context"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/master/master/internal/components"
	"github.com/master/master/internal/pki"
	"github.com/master/master/internal/storage/datadir"
	"github.com/master/master/internal/wiring"
	"github.com/master/master/pkg/config"
)

// secret is a valid encryption key, which no error may quote.
const secret = "c2VjcmV0c2VjcmV0c2VjcmV0c2VjcmV0c2VjcmV0MTI="

// A sample is one component's flags, and the content of the file $FILE. Both may name
// the files that newVerifier lists.
type sample struct{ component, args, file string }

// verifier checks samples as `master config validate` does.
type verifier struct {
	files string
	dir   datadir.Dir
	names *strings.Replacer
	// dials counts the connections to $SERVER and $SOCKET.
	dials atomic.Int32
}

func newVerifier(t *testing.T) *verifier {
	v := &verifier{files: t.TempDir(), dir: datadir.Dir(t.TempDir())}
	keys := pki.Store(v.dir.PKI())
	v.names = strings.NewReplacer(
		"$FILE", v.path("file"), "$PIPE", v.path("pipe"), "$GARBAGE", v.path("garbage"), "$WEBHOOK", v.path("webhook"), "$ABSENT", v.path("absent"),
		"$CERT", keys.CACert(pki.ClientCA), "$KEY", keys.CAKey(pki.ClientCA), "$OTHERKEY", keys.CAKey(pki.ServingCA), "$SECRET", secret,
		"$SERVER", v.listen(t, "tcp", "127.0.0.1:0"), "$SOCKET", v.listen(t, "unix", fmt.Sprintf("@master-verify-%d", os.Getpid())))
	must(t, syscall.Mkfifo(v.path("pipe"), 0o600))
	v.write(t, "garbage", "{not: [valid "+secret)
	v.write(t, "webhook", kubeconfig("certificate-authority: $CERT"))

	lock, err := v.dir.Lock()
	must(t, err)
	t.Cleanup(func() { lock.Release() })
	must(t, Provision(v.resolve(t, "")))
	return v
}

func (v *verifier) listen(t *testing.T, network, address string) string {
	listener, err := net.Listen(network, address)
	must(t, err)
	done := make(chan struct{})
	go func() {
		defer close(done)
		for connection, err := listener.Accept(); err == nil; connection, err = listener.Accept() {
			v.dials.Add(1)
			connection.Close()
		}
	}()
	t.Cleanup(func() { listener.Close(); <-done })
	return listener.Addr().String()
}

func (v *verifier) path(name string) string { return filepath.Join(v.files, name) }

func (v *verifier) write(t *testing.T, name, content string) string {
	must(t, os.WriteFile(v.path(name), []byte(v.names.Replace(content)), 0o600))
	return v.path(name)
}

func (v *verifier) resolve(t *testing.T, settings string) *wiring.Spec {
	t.Helper()
	cfg, err := config.Load(v.write(t, "master.yaml", "apiVersion: master/v1\nkind: MasterConfig\npodCIDRs: [10.244.0.0/16]\n"+settings))
	must(t, err)
	spec, err := wiring.Resolve(cfg, v.dir, wiring.Extensions{})
	must(t, err)
	must(t, spec.ApplyGlobals())
	return spec
}

// verify puts the sample's flags on line 4 of master.yaml.
func (v *verifier) verify(t *testing.T, s sample) error {
	t.Helper()
	v.write(t, "file", s.file)
	c, _ := v.resolve(t, s.component+": {args: {"+s.args+"}}").Components.Find(s.component)
	return components.List{c}.Verify(t.Context())
}

func kubeconfig(cluster string) string {
	return `{apiVersion: v1, kind: Config, current-context: c, contexts: [{name: c, context: {cluster: c}}],
  clusters: [{name: c, cluster: {server: "https://$SERVER", ` + cluster + `}}]}`
}

func serverFile(version, kind, fields string) string {
	return "apiVersion: apiserver.config.k8s.io/" + version + "\nkind: " + kind + "\n" + fields
}

func admission(plugin, fields string) string {
	return serverFile("v1", "AdmissionConfiguration", "plugins: [{name: "+plugin+", "+fields+"}]")
}

func podSecurity(level string) string {
	return admission("PodSecurity", "configuration: {apiVersion: pod-security.admission.config.k8s.io/v1, kind: PodSecurityConfiguration, defaults: {enforce: "+level+"}}")
}

func rateLimit(qps string) string {
	return admission("EventRateLimit", "configuration: {apiVersion: eventratelimit.admission.k8s.io/v1alpha1, kind: Configuration, limits: [{type: Server, burst: 1, qps: "+qps+"}]}")
}

func encryption(provider string) string {
	return serverFile("v1", "EncryptionConfiguration", "resources: [{resources: [secrets], providers: [{"+provider+"}]}]")
}

func egress(key string) string {
	return `apiVersion: apiserver.k8s.io/v1beta1
kind: EgressSelectorConfiguration
egressSelections: [{name: cluster, connection: {proxyProtocol: HTTPConnect,
  transport: {tcp: {url: "https://$SERVER", tlsConfig: {clientCert: $CERT, clientKey: ` + key + `}}}}}]`
}

func authorization(kubeconfig string) string {
	return serverFile("v1", "AuthorizationConfiguration", `authorizers: [{type: Webhook, name: hook, webhook: {timeout: 3s, failurePolicy: Deny,
  subjectAccessReviewVersion: v1, connectionInfo: {type: KubeConfigFile, kubeConfigFile: `+kubeconfig+`}}}]`)
}

const (
	api         = "apiserver"
	admitWith   = "admission-control-config-file: $FILE"
	encryptWith = "encryption-provider-config: $FILE"
	auditPolicy = "apiVersion: audit.k8s.io/v1\nkind: Policy\nrules: [{level: None}]"
)

// In each mistake, the first flag is the one to blame.
var mistakes = []struct {
	sample
	want string
}{
	{sample{api, "tls-min-version: TLS13", ""}, "unknown tls version"},
	{sample{api, "tls-cipher-suites: AES", ""}, "not supported"},
	{sample{api, "tls-curve-preferences: 7", ""}, "curve"},
	{sample{api, "tls-cert-file: $CERT", ""}, "does not match"},
	{sample{api, `tls-sni-cert-key: "$CERT,$OTHERKEY:a.test"`, ""}, "does not match"},
	{sample{api, `tls-sni-cert-key: "$PIPE,$KEY"`, ""}, "is a pipe"},
	{sample{api, "proxy-client-key-file: $GARBAGE", ""}, "PEM"},
	{sample{api, "kubelet-certificate-authority: $GARBAGE", ""}, "certificates"},
	{sample{api, "client-ca-file: $GARBAGE", ""}, "certificates"},
	{sample{api, "requestheader-client-ca-file: $KEY", ""}, "certificates"},
	{sample{api, "etcd-certfile: $CERT", ""}, "must both be present"},
	{sample{api, "service-account-key-file: $GARBAGE", ""}, "public key"},
	{sample{api, "service-account-signing-key-file: $CERT", ""}, "private key"},
	{sample{api, "runtime-config: batch/v9=true", ""}, "batch/v9"},
	{sample{api, "runtime-config: bach/v1=true", ""}, "unknown api groups"},
	{sample{api, "runtime-config: apiextensions.k8s.io/v9=true", ""}, "v9"},
	{sample{api, `cors-allowed-origins: "^(a$"`, ""}, "regular expression"},
	{sample{api, "endpoint-reconciler-type: leases", ""}, "not one of"},
	{sample{api, "token-auth-file: $FILE", "$SECRET,alice"}, "3 columns"},
	{sample{api, "authentication-config: $FILE", serverFile("v1", "AuthenticationConfiguration", "jwt: [{issuer: {url: nope}}]")}, "issuer.url"},
	{sample{api, "authentication-token-webhook-config-file: $FILE", kubeconfig("certificate-authority: $PIPE")}, "is a pipe"},
	{sample{api, "authentication-token-webhook-version: v2, authentication-token-webhook-config-file: $WEBHOOK", ""}, "not one of"},
	{sample{api, "authorization-config: $FILE", authorization("$GARBAGE")}, "authorizer hook"},
	{sample{api, "authorization-webhook-config-file: $FILE, authorization-mode: Webhook", kubeconfig("certificate-authority: $GARBAGE")}, "certificates"},
	{sample{api, "authorization-policy-file: $FILE, authorization-mode: ABAC", "{"}, "line 1"},
	{sample{api, "audit-policy-file: $FILE", auditPolicy + "\nomitStages: [Never]"}, "omitStages"},
	{sample{api, "audit-webhook-config-file: $GARBAGE, audit-policy-file: $FILE", auditPolicy}, "garbage"},
	{sample{api, "enable-admission-plugins: EventRateLimits", ""}, "unknown"},
	{sample{api, "enable-admission-plugins: EventRateLimit", ""}, "EventRateLimit needs its configuration"},
	{sample{api, "enable-admission-plugins: ImagePolicyWebhook", ""}, "ImagePolicyWebhook needs its configuration"},
	{sample{api, "enable-admission-plugins: EventRateLimit, " + admitWith, rateLimit("0")}, "qps"},
	{sample{api, "enable-admission-plugins: ImagePolicyWebhook, " + admitWith, "imagePolicy: {kubeConfigFile: $PIPE}"}, "is a pipe"},
	{sample{api, admitWith, serverFile("v1", "AdmissionConfiguration", "plugin: []")}, "unknown field"},
	{sample{api, admitWith, podSecurity("strict")}, "defaults.enforce"},
	{sample{api, admitWith, admission("PodSecurity", "path: absent")}, "no such file"},
	{sample{api, admitWith, admission("ResourceQuota", "path: pipe")}, "is a pipe"},
	{sample{api, admitWith, admission("ValidatingAdmissionWebhook", "configuration: {apiVersion: apiserver.config.k8s.io/v1, kind: WebhookAdmissionConfiguration, kubeConfigFile: $PIPE}")}, "is a pipe"},
	{sample{api, encryptWith, "resources: [{providers: [{aescbc: {keys: [{name: a, secret: $SECRET}]}}]}]"}, "needs an apiVersion and a kind"},
	{sample{api, encryptWith, encryption("aescbc: {keys: [{name: a, secret: c2hvcnQ=}]}")}, "expected length"},
	{sample{api, encryptWith, encryption("aescbc: {keys: [{name: a, secret $SECRET}]}")}, "unknown field"},
	{sample{api, encryptWith, encryption("aescbc: {keys: [{name: a, secret: $SECRET}]}, identity: {}")}, "more than one provider"},
	{sample{api, encryptWith, encryption(`kms: {name: a, endpoint: "unix:///$SOCKET"}`)}, "KMSv1"},
	{sample{api, "egress-selector-config-file: $GARBAGE", ""}, "yaml"},
	{sample{api, "egress-selector-config-file: $FILE", egress("$PIPE")}, "is a pipe"},
	{sample{api, "egress-selector-config-file: $FILE", egress("$OTHERKEY")}, "does not match"},
	{sample{api, "tracing-config-file: $FILE", serverFile("v1", "TracingConfiguration", "samplingRatePerMillion: 2000000")}, "samplingRatePerMillion"},
	{sample{api, "max-requests-inflight: 0, max-mutating-requests-inflight: 0", ""}, "add up"},
	{sample{api, "request-timeout: 0s", ""}, "above zero"},
	{sample{api, "etcd-compaction-interval: -1s", ""}, "negative"},
	{sample{api, "audit-log-batch-buffer-size: 99999999999", ""}, "at most"},
	{sample{api, "goaway-chance: NaN", ""}, "not a number"},

	{sample{"controllers", "node-cidr-mask-size: 8", ""}, "from 16 to 32"},
	{sample{"controllers", "node-cidr-mask-size-ipv4: 33", ""}, "from 16 to 32"},
	{sample{"controllers", "node-cidr-mask-size-ipv6: 64", ""}, "other IP family"},
	{sample{"controllers", `node-cidr-mask-size: 24, cluster-cidr: "10.244.0.0/16,fd00::/56"`, ""}, "single range"},
	{sample{"controllers", `node-cidr-mask-size: 120, cluster-cidr: "fd00::/56"`, ""}, "from 56 to 72"},
	{sample{"controllers", `cidr-allocator-type: ""`, ""}, "RangeAllocator"},
	{sample{"controllers", "cluster-signing-key-file: $OTHERKEY, cluster-signing-cert-file: $CERT", ""}, "does not match"},
	{sample{"controllers", "cluster-signing-kubelet-client-key-file: $GARBAGE", ""}, "PEM"},
	{sample{"controllers", "root-ca-file: $KEY", ""}, "certificates"},
	{sample{"controllers", "service-account-private-key-file: $CERT", ""}, "private key"},
	{sample{"controllers", "pv-recycler-pod-template-filepath-nfs: $PIPE", ""}, "is a pipe"},
	{sample{"controllers", "horizontal-pod-autoscaler-sync-period: 0s", ""}, "above zero"},
	{sample{"controllers", "concurrent_rc_syncs: -1", ""}, "negative"},

	{sample{"scheduler", "config: $PIPE", ""}, "is a pipe"},
	{sample{"scheduler", "pod-max-in-unschedulable-pods-duration: -1s", ""}, "negative"},

	{sample{"etcd", "auto-compaction-retention: nope", ""}, "neither a period"},
	{sample{"etcd", "auto-compaction-retention: 1ns", ""}, "neither a period"},
	{sample{"etcd", "auto-compaction-mode: daily", ""}, "unknown"},
	{sample{"etcd", "corrupt-check-time: -1s", ""}, "negative"},
	{sample{"etcd", "auth-token: jwt", ""}, "sign-method"},
	{sample{"etcd", `auth-token: "jwt,sign-method=ES256,priv-key=$PIPE"`, ""}, "is a pipe"},
	{sample{"etcd", "tls-min-version: VersionTLS13", ""}, "TLS version"},
	{sample{"etcd", "cipher-suites: AES", ""}, "cipher suite"},
	{sample{"etcd", `listen-metrics-urls: "https://$SERVER"`, ""}, "needs --cert-file"},
	{sample{"etcd", `key-file: $OTHERKEY, cert-file: $CERT, listen-metrics-urls: "https://$SERVER"`, ""}, "does not match"},
	{sample{"etcd", "self-signed-cert-validity: 0, auto-tls: true", ""}, "above zero"},
}

var valid = []sample{
	{api, `tls-min-version: VersionTLS13, tls-sni-cert-key: "$CERT,$KEY:a.test", runtime-config: "api/all=true,batch/v1=false"`, ""},
	{api, "token-auth-file: $FILE, authentication-token-webhook-config-file: $WEBHOOK", "$SECRET,alice,1"},
	{api, `oidc-issuer-url: "https://$SERVER", oidc-client-id: master, oidc-ca-file: $CERT`, ""},
	{api, "authorization-config: $FILE", authorization("$WEBHOOK")},
	{api, "audit-policy-file: $FILE, audit-webhook-config-file: $WEBHOOK, audit-log-path: $ABSENT", auditPolicy},
	{api, `tls-cert-file: "", tls-private-key-file: "", cert-dir: $ABSENT`, ""},
	{api, `enable-admission-plugins: "EventRateLimit,AlwaysPullImages,PodNodeSelector,PodTolerationRestriction,NamespaceAutoProvision,NamespaceExists,` +
		`OwnerReferencesPermissionEnforcement,ExtendedResourceToleration,DenyServiceExternalIPs,LimitPodHardAntiAffinityTopology", ` + admitWith, rateLimit("1")},
	{api, "enable-admission-plugins: ImagePolicyWebhook, " + admitWith, "imagePolicy: {kubeConfigFile: $WEBHOOK}"},
	{api, admitWith, podSecurity("baseline")},
	{api, admitWith, admission("MutatingAdmissionWebhook", "configuration: {apiVersion: apiserver.config.k8s.io/v1, kind: WebhookAdmissionConfiguration, kubeConfigFile: $WEBHOOK}")},
	{api, admitWith, admission("ValidatingAdmissionPolicy", "configuration: {apiVersion: apiserver.config.k8s.io/v1, kind: ValidatingAdmissionPolicyConfiguration}")},
	{api, encryptWith, encryption("aesgcm: {keys: [{name: a, secret: $SECRET}]}")},
	{api, encryptWith, encryption(`kms: {apiVersion: v2, name: a, endpoint: "unix:///$SOCKET"}`)},
	{api, "egress-selector-config-file: $FILE", egress("$KEY")},
	{api, "tracing-config-file: $FILE", serverFile("v1", "TracingConfiguration", `endpoint: "$SERVER"`)},
	{api, "etcd-compaction-interval: 0s, max-requests-inflight: 0, default-not-ready-toleration-seconds: -1", ""},
	{"controllers", "node-cidr-mask-size: 16, terminated-pod-gc-threshold: -1, kube-api-qps: -1, concurrent_rc_syncs: 1", ""},
	{"controllers", `node-cidr-mask-size-ipv6: 72, cluster-cidr: "10.244.0.0/16,fd00::/56"`, ""},
	{"controllers", "cluster-signing-cert-file: $CERT, cluster-signing-key-file: $KEY", ""},
	{"etcd", `auto-compaction-retention: 30m, quota-backend-bytes: -1, auth-token: "jwt,sign-method=ES256,priv-key=$KEY"`, ""},
	{"etcd", `auto-compaction-retention: 1000, cert-file: $CERT, key-file: $KEY, listen-metrics-urls: "https://$SERVER"`, ""},

	// Upstream never loads these mistakes, and runs.
	{api, admitWith, admission("EventRateLimit", "path: absent")},
	{api, "disable-admission-plugins: PodSecurity, " + admitWith, podSecurity("strict")},
	{api, "audit-webhook-config-file: $GARBAGE", ""},
	{"controllers", `controllers: "*,-node-ipam-controller", node-cidr-mask-size: 8`, ""},
	{"etcd", "cert-file: $GARBAGE, key-file: $GARBAGE", ""},
}

func TestVerifyFindsMistakes(t *testing.T) {
	v := newVerifier(t)
	for _, mistake := range mistakes {
		flag, _, _ := strings.Cut(strings.ReplaceAll(mistake.args, "_", "-"), ":")
		t.Run(mistake.component+"/"+flag, func(t *testing.T) {
			err := v.verify(t, mistake.sample)
			if err == nil {
				t.Fatalf("%+v is accepted", mistake.sample)
			}
			// The paths are removed, since they have the test's name in them.
			message := strings.NewReplacer(v.files, "", string(v.dir), "").Replace(err.Error())
			for _, want := range []string{"master.yaml:4: --" + flag, mistake.want} {
				if !strings.Contains(message, want) {
					t.Errorf("%q is missing from: %s", want, message)
				}
			}
			if strings.Contains(message, secret[:16]) {
				t.Errorf("the error quotes a secret: %s", message)
			}
		})
	}
}

func TestVerifyChecksTheFilesOfAnExtender(t *testing.T) {
	err := newVerifier(t).verify(t, sample{"scheduler", "config: $FILE", `{apiVersion: kubescheduler.config.k8s.io/v1, kind: KubeSchedulerConfiguration,
  extenders: [{urlPrefix: "https://$SERVER", enableHTTPS: true, tlsConfig: {caFile: $PIPE}}]}`})
	if err == nil || !strings.Contains(err.Error(), "is a pipe") {
		t.Errorf("got %v; want the pipe refused", err)
	}
}

func TestVerifyAcceptsWhatWorksAndLeavesNothing(t *testing.T) {
	v := newVerifier(t)
	verifyAll := func() {
		for _, s := range valid {
			if err := v.verify(t, s); err != nil {
				t.Errorf("%s: %v", s.args, err)
			}
		}
	}
	verifyAll() // starts whatever upstream starts once in a process
	before := runtime.NumGoroutine()
	verifyAll()
	if wait.PollUntilContextTimeout(t.Context(), 10*time.Millisecond, time.Minute, true, func(context.Context) (bool, error) {
		return runtime.NumGoroutine() <= before, nil
	}) != nil {
		t.Errorf("the goroutines went from %d to %d", before, runtime.NumGoroutine())
	}
	if _, err := os.Stat(v.path("absent")); err == nil {
		t.Error("a file was created")
	}
	if dials := v.dials.Load(); dials > 0 {
		t.Errorf("%d connections were made", dials)
	}
}
