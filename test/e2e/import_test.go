package e2e

import (
	"strings"
	"testing"

	"github.com/master/master/test/harness"
)

// imported converts a file, and returns the result's final flags and what was left out.
func imported(t *testing.T, source string) (view, omitted string) {
	t.Helper()
	m := harness.New(t)
	file := m.Write("source.yaml", source)
	if refused := m.Try("start", "--config", file); refused.Code != 2 || !strings.Contains(refused.Stderr, "master config import") {
		t.Errorf("start does not point to import: %+v", refused)
	}
	result := m.Try("config", "import", file)
	if result.Code != 0 {
		t.Fatalf("import: %+v", result)
	}
	converted := m.Write("master.yaml", result.Stdout)
	m.CLI("config", "validate", "--config", converted)
	return result.Stdout + m.CLI("config", "view", "--config", converted), result.Stderr
}

func TestImportKubeadm(t *testing.T) {
	t.Parallel()
	view, omitted := imported(t, `apiVersion: kubeadm.k8s.io/v1beta4
kind: InitConfiguration
localAPIEndpoint: {bindPort: 7443}
bootstrapTokens: [{token: abcdef.0123456789abcdef}]
---
apiVersion: kubeadm.k8s.io/v1beta4
kind: ClusterConfiguration
controlPlaneEndpoint: api.example.test:443
imageRepository: registry.example.test
networking: {podSubnet: "10.50.0.0/16,fd00:50::/56", serviceSubnet: "10.60.0.0/16,fd00:60::/112", dnsDomain: lab.internal}
apiServer:
  certSANs: [other.example.test]
  extraArgs:
  - {name: audit-log-maxage, value: "007"}
  - {name: insecure-port, value: "0"}
  - {name: authorization-mode, value: Nobody}
  - {name: audit-policy-file, value: /absent/audit.yaml}
  - {name: feature-gates, value: "ContextualLogging=false,LongGone=true"}
scheduler:
  extraArgs: {bind-address: 0.0.0.0, kube-api-qps: 1.50}
---
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
`)
	harness.Contains(t, view, "--secure-port=7443", "endpoint: api.example.test:443", "other.example.test", "--cluster-cidr=10.50.0.0/16,fd00:50::/56",
		"clusterDomain: lab.internal", "--service-account-issuer=https://kubernetes.default.svc.lab.internal", "--audit-log-maxage=007", "--feature-gates=ContextualLogging=false", "--kube-api-qps=1.50")
	harness.Contains(t, omitted, "source.yaml:9: imageRepository", "source.yaml:15: apiServer.extraArgs.insecure-port: unknown flag", "extraArgs.authorization-mode: ",
		"/absent/audit.yaml", "LongGone", "scheduler.extraArgs.bind-address", "KubeletConfiguration", "bootstrapTokens")
	if count := strings.Count(omitted, "Not carried over"); count != 8 || strings.Contains(omitted, "0123456789abcdef") {
		t.Errorf("want 8 omissions, and no token, in:\n%s", omitted)
	}
}

func TestImportOpenShift(t *testing.T) {
	t.Parallel()
	view, omitted := imported(t, `apiVersion: v1
kind: MasterConfig
servingInfo: {bindAddress: "0.0.0.0:443"}
masterClients:
  openshiftLoopbackClientConnectionOverrides: {qps: 40, burst: 80}
controllerConfig:
  election: {lockName: leaders, lockResource: {resource: configmaps}}
kubernetesMasterConfig:
  servicesSubnet: 172.20.0.0/16
  apiServerArguments: {api-audiences: [one, two], storage-backend: [etcd2]}
  controllerArguments: {pod-eviction-timeout: [1m], node-monitor-period: [3s]}
  schedulerArguments:
  schedulerConfigFile: policy.json
projectConfig:
  securityAllocator: {uidAllocatorRange: 5000-9999/100, mcsAllocatorRange: "s0:/2", mcsLabelsPerProject: 9}
oauthConfig: {sessionConfig: {sessionName: ssn}}
`)
	harness.Contains(t, view, "--bind-address=0.0.0.0", "--secure-port=443", "--kube-api-qps=40", "--leader-elect-resource-name=leaders",
		"--service-cluster-ip-range=172.20.0.0/16", "--api-audiences=one", "--api-audiences=two", "--node-monitor-period=3s", "--uid-range=5000-9999/100")
	harness.Contains(t, omitted, "lockResource", "storage-backend", "pod-eviction-timeout", "schedulerConfigFile", "mcsLabelsPerProject", "oauthConfig.sessionConfig.sessionName")
	if count := strings.Count(omitted, "Not carried over"); count != 6 {
		t.Errorf("want 6 omissions in:\n%s", omitted)
	}
}

// Dropping one of a pair of flags gives a new upstream error that hides the real one.
func TestImportDropsOnlyTheInvalidSetting(t *testing.T) {
	t.Parallel()
	view, omitted := imported(t, `apiVersion: kubeadm.k8s.io/v1beta3
kind: ClusterConfiguration
apiServer:
  extraArgs:
    enable-admission-plugins: AlwaysPullImages,PodSecurityPolicy
    oidc-issuer-url: https://localhost/issuer
    oidc-client-id: kubernetes
`)
	harness.Contains(t, view, "--enable-admission-plugins=AlwaysPullImages ", "--oidc-issuer-url=", "--oidc-client-id=")
	if strings.Count(omitted, "Not carried over") != 1 || !strings.Contains(omitted, "PodSecurityPolicy") {
		t.Errorf("want one omission in:\n%s", omitted)
	}
}

// The importer's own tests cover k3s's rules. This one adds upstream's checks of the flags.
func TestImportK3s(t *testing.T) {
	t.Parallel()
	m := harness.New(t)
	m.Write("config.yaml.d/audit.yaml", `kube-apiserver-arg+: [audit-log-maxage=7, old-password=hunter2, "etcd-servers=mysql://k3s:hunter2@db"]`)
	result := m.Try("config", "import", m.Write("config.yaml", `token: hunter2
tls-san: [api.example.test]
cluster-domain: lab.internal
service-node-port-range: 20000-22767
disable: [traefik, metrics-server]
egress-selector-mode: cluster
kube-apiserver-arg: feature-gates=ContextualLogging=false
kube-controller-manager-arg: [bind-address=0.0.0.0, node-monitor-period=3s]
etcd-arg: quota-backend-bytes=4294967296
`))
	expectExit(t, result, 0, "config.yaml:1: token", "config.yaml:8: kube-controller-manager-arg.bind-address",
		"audit.yaml:1: kube-apiserver-arg.old-password", "audit.yaml:1: kube-apiserver-arg.etcd-servers", "NetworkPolicies")
	if all := result.Stdout + result.Stderr; strings.Count(all, "Not carried over") != 7 || strings.Contains(all, "hunter2") || strings.Contains(all, "loopback only") {
		t.Errorf("want 7 omissions, no secret and no note in:\n%s", all)
	}
	harness.Contains(t, result.Stdout+m.CLI("config", "view", "--config", m.Write("master.yaml", result.Stdout)),
		"api.example.test", "--bind-address=0.0.0.0", "--service-cluster-ip-range=10.43.0.0/16", "--cluster-cidr=10.42.0.0/16", "svc.lab.internal",
		"--service-node-port-range=20000-22767", "--builtin-addons=coredns,local-storage,kube-proxy,flannel,konnectivity-agent", "--reserved-tcp-ports=",
		"--feature-gates=ContextualLogging=false", "--audit-log-maxage=7", "--node-monitor-period=3s", "--quota-backend-bytes=4294967296")
}
