package addons

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	certutil "k8s.io/client-go/util/cert"

	"github.com/master/master/pkg/config"
)

func TestOnlyTheKubeletCAsCertificatesArePublished(t *testing.T) {
	certificates, key, err := certutil.GenerateSelfSignedCertKey("kubelets", nil, nil)
	path := filepath.Join(t.TempDir(), "ca.pem")
	must(t, err, os.WriteFile(path, append(key, certificates...), 0o600))
	options := Options{Addons: config.Addons{Builtin: []string{metricsServer}, KubeletCAFile: config.Path(path)}}
	manifests, err := options.builtinManifests()
	must(t, err)
	var published string
	for _, m := range manifests {
		text, _, _ := unstructured.NestedString(m.object.Object, "data", "kubelet-ca.crt")
		published += text
	}
	if published != string(certificates) {
		t.Errorf("published:\n%s", published)
	}
}

func TestAnUnusableKubeletCAIsRefused(t *testing.T) {
	dir := t.TempDir()
	must(t, os.WriteFile(filepath.Join(dir, "text"), []byte("hello"), 0o600))
	for file, want := range map[string]string{
		"":                           "set addons.kubeletCAFile",
		filepath.Join(dir, "absent"): "absent",
		filepath.Join(dir, "text"):   "want PEM certificates",
	} {
		options := Options{Addons: config.Addons{Builtin: []string{metricsServer}, KubeletCAFile: config.Path(file)}}
		if _, err := options.configure(); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("for %q: %v", file, err)
		}
	}
}
