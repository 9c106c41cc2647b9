package adopt

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"k8s.io/client-go/util/keyutil"

	"github.com/master/master/internal/files/atomicfile"
	"github.com/master/master/internal/pki"
	"github.com/master/master/internal/storage/datastore"
	"github.com/master/master/pkg/config"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func podWith(t *testing.T, flags ...string) *staticPod {
	pod := &staticPod{}
	for _, flag := range flags {
		arg, err := config.ParseArg(flag, "test")
		must(t, err)
		pod.args = append(pod.args, arg)
	}
	return pod
}

func spelled(args config.Args) (flags []string) {
	for _, arg := range args {
		flags = append(flags, arg.String())
	}
	return flags
}

func TestFlagsGetTheHostsPaths(t *testing.T) {
	dir := t.TempDir()
	must(t, atomicfile.Write(filepath.Join(dir, stoppedManifests, "kube-apiserver.yaml"), []byte(`
spec:
  containers:
    - {name: kms}
    - name: kube-apiserver
      command: [kube-apiserver, --a=/config/a, --b, /config/inner/b, --c=/configuration, --on, -v=2]
      args: [--d=/one, --e=$(HOME)/e, --f=/etc/kubernetes/pki/f, --etcd-prefix=/config, "--tls-sni-cert-key=/config/c,/config/k:a.test"]
      env: [{name: HOME, value: /config}]
      volumeMounts:
        - {name: outer, mountPath: /config/}
        - {name: inner, mountPath: /config/inner}
        - {name: inner, mountPath: /one, subPath: file}
  volumes: [{name: outer, hostPath: {path: /outer}}, {name: inner, hostPath: {path: /inner}}]
`)))
	pod, err := readStaticPod(dir, "kube-apiserver")
	must(t, err)
	want := []string{
		"--a=/outer/a", "--b=/inner/b", "--c=/configuration", "--on=true", "--v=2", "--d=/inner/file", "--e=/outer/e",
		"--f=" + dir + "/pki/f", "--etcd-prefix=/config", "--tls-sni-cert-key=/outer/c,/outer/k:a.test",
	}
	if got := spelled(pod.args); !slices.Equal(got, want) || !slices.Equal(pod.sidecars, []string{"kms"}) {
		t.Errorf("got %q and the sidecars %q, want %q", got, pod.sidecars, want)
	}
}

func TestManifestsThatAreNotKubeadms(t *testing.T) {
	for manifest, want := range map[string]string{
		"":                      "no container named etcd",
		"spec: {containers: 3}": "is not a Pod",
		"spec: {containers: [{name: etcd, command: [etcd, --a=b, more]}]}":  "word 3",
		"spec: {containers: [{name: etcd, command: [sh, -c, etcd --a=b]}]}": "with no shell",
	} {
		dir := t.TempDir()
		must(t, atomicfile.Write(filepath.Join(dir, liveManifests, "etcd.yaml"), []byte(manifest)))
		if _, err := readStaticPod(dir, "etcd"); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", manifest, err, want)
		}
	}
}

// In the middle of a rotation, the API server trusts a second CA and a second signing key.
func TestWhatTrustsOtherKeysStays(t *testing.T) {
	old, current := pki.Store(t.TempDir()), pki.Store(t.TempDir())
	must(t, old.CreateRoots())
	must(t, current.CreateRoots())
	_, err := current.Ensure(pki.Leaf{Name: "api", Authority: pki.ClientCA, User: "api", Hosts: []string{"localhost"}})
	must(t, err)
	oldCA, err := os.ReadFile(old.CACert(pki.ClientCA))
	must(t, err)
	currentCA, err := os.ReadFile(current.CACert(pki.ClientCA))
	must(t, err)
	bundle := filepath.Join(string(current), "bundle.crt")
	must(t, atomicfile.Write(bundle, slices.Concat(oldCA, currentCA)))

	stays := []string{"--client-ca-file=" + bundle, "--service-account-key-file=" + old.ServiceAccountKey()}
	p := &Plan{pods: staticPods{
		apiserver: podWith(t, append(stays, "tls-cert-file="+current.LeafFile("api"), "requestheader-client-ca-file="+current.CACert(pki.FrontProxyCA),
			"service-account-key-file="+current.ServiceAccountKey(), "service-account-signing-key-file="+current.ServiceAccountKey())...),
		controllers: podWith(t, "cluster-signing-cert-file="+bundle, "cluster-signing-key-file="+current.CAKey(pki.ClientCA), "root-ca-file="+bundle),
	}}
	must(t, p.readKeys())
	if got := spelled(slices.Concat(p.pods.apiserver.args, p.pods.controllers.args)); !slices.Equal(got, append(stays, "--root-ca-file="+bundle)) {
		t.Errorf("these flags stay: %q", got)
	}

	adopted := pki.Store(t.TempDir())
	must(t, p.keys.write(adopted))
	if signer, err := os.ReadFile(adopted.CACert(pki.ClientCA)); err != nil || !slices.Equal(signer, currentCA) {
		t.Errorf("the client CA is not the one that signs (%v)", err)
	}
	_, err = keyutil.PrivateKeyFromFile(adopted.CAKey(pki.EtcdCA))
	must(t, err)
}

func TestWhoSignsForKubelets(t *testing.T) {
	for name, c := range map[string]struct {
		flags                      []string
		kubelet                    string
		external, manual, verifies bool
	}{
		"kubeadm's default":     {kubelet: "rotateCertificates: true"},
		"kubelets ask":          {kubelet: "serverTLSBootstrap: true", manual: true},
		"the API server checks": {flags: []string{"kubelet-certificate-authority=/own/ca.crt"}, manual: true, verifies: true},
		"an external etcd":      {external: true, manual: true},
	} {
		root := t.TempDir()
		must(t, atomicfile.Write(filepath.Join(root, "var/lib/kubelet/config.yaml"), []byte(c.kubelet)))
		p := &Plan{Options: Options{KubeadmDir: filepath.Join(root, usualKubeadmDir)}, config: config.Default(), pods: staticPods{apiserver: podWith(t, c.flags...)}}
		if !c.external {
			p.source = &datastore.Source{}
		}
		p.convertKubeletTrust()
		flag, set := p.pods.apiserver.args.Last("kubelet-certificate-authority")
		if manual := p.config.Controllers.ManualKubeletApproval; manual != c.manual || p.keys.signsKubelets != c.manual || !set || (flag.Value != "") != c.verifies {
			t.Errorf("%s: manual approval is %t, the cluster's CA signs: %t, and the flag is %q", name, manual, p.keys.signsKubelets, flag)
		}
	}
}
