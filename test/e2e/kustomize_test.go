package e2e

import (
	"strings"
	"testing"

	"github.com/master/master/test/harness"
)

func TestKustomizations(t *testing.T) {
	t.Parallel()
	m := harness.New(t)
	const overlay = "{namePrefix: shop-, resources: [../base, ../../outside]}"
	m.Write("manifests/plain.yaml", addonConfigMap("plain", "1"))
	m.Write("manifests/base/kustomization.yaml", "resources: [a.yaml]")
	m.Write("manifests/base/a.yaml", addonConfigMap("a", "1"))
	m.Write("manifests/base/unused.yaml", addonConfigMap("unused", "1"))
	m.Write("manifests/shop/kustomization.yaml", overlay)
	m.Write("outside/kustomization.yaml", "configMapGenerator: [{name: b, files: [value], options: {disableNameSuffixHash: true}}]")
	m.Write("outside/value", "1")
	folder := []string{"--manifests", m.Path("manifests"), "--prune-manifests"}
	m.StartReady(append(folder, "api")...)
	wait := func() { m.CLI("wait", "--timeout", harness.Timeout.String()) }
	wait()
	requireAddonValues(t, m, "at first", "plain", "1", "shop-a", "1", "shop-b", "1", "a", "absent", "unused", "absent")

	m.Write("outside/value", "2")
	wait()
	requireAddonValues(t, m, "after an edit outside the folder", "shop-b", "2")

	m.Write("manifests/shop/kustomization.yaml", "resources: [../bsae, 'https://"+harness.Loopback(harness.Port(t))+"/a.yaml']")
	m.Write("manifests/plain.yaml", addonConfigMap("plain", "2"))
	mistakes := []string{"shop/kustomization.yaml: cannot read ../bsae", "local files only"}
	awaitMissing(t, m, mistakes...)
	harness.Eventually(t, "the plain manifest", func() error { return harness.Unless(addonValue(t, m, "plain") == "2", "it is not applied") })
	requireAddonValues(t, m, "while a build fails", "shop-a", "1", "shop-b", "2", "a", "absent")
	validation := m.Try(append([]string{"config", "validate"}, folder...)...)
	harness.Contains(t, validation.Stderr, mistakes...)
	harness.Must(t, harness.Unless(validation.Code == 2, "config validate exited %d", validation.Code))

	m.Write("manifests/kustomization.yaml", "resources: [shop]")
	m.Write("manifests/shop/kustomization.yaml", strings.Replace(overlay, ", ../../outside", "", 1))
	wait()
	requireAddonValues(t, m, "with a kustomization at the top", "shop-a", "1", "shop-b", "absent", "plain", "absent", "a", "absent")
}
