package policy

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

const head = "apiVersion: descheduler/v1alpha2\nkind: DeschedulerPolicy\n"

func read(t *testing.T, text string) (Policy, error) {
	t.Helper()
	path := filepath.Join(t.TempDir(), "policy.yaml")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return ReadFile(path)
}

// with returns a policy of one profile.
func with(strategy, pluginConfig string) string {
	return head + "profiles: [{name: p, plugins: {deschedule: {enabled: [" + strategy + "]}}, pluginConfig: [" + pluginConfig + "]}]"
}

func TestDisabledPlugins(t *testing.T) {
	policy, err := read(t, head+`profiles:
- name: generated
  pluginConfig:
  - {name: PodLifeTime, args: {maxPodLifeTimeSeconds: 60}}
  - {name: RemovePodsViolatingNodeTaints, args: {namespaces: {include: [shop]}}}
  plugins:
    presort: {enabled: null, disabled: null}
    sort: {enabled: null, disabled: null}
    balance: {disabled: ["*"]}
    filter: {disabled: [DefaultEvictor]}
    preEvictionFilter: {enabled: [DefaultEvictor], disabled: null}
    deschedule:
      enabled: [PodLifeTime, RemovePodsViolatingNodeTaints, RemovePodsViolatingInterPodAntiAffinity]
      disabled: [PodLifeTime, RemovePodsViolatingNodeTaints]
`)
	if err != nil || policy.Applies(Taints, "shop") || !policy.Applies(PodAntiAffinity, "shop") {
		t.Errorf("the policy is %+v (error %v)", policy, err)
	}
	if _, protections := policy.Allowing(replica(ownedBy("DaemonSet", true)), nil); len(protections) == 0 {
		t.Error("disabling the evictor has lifted its protections")
	}
	policy, err = read(t, head+"profiles: [{plugins: {deschedule: {enabled: ["+taintStrategy+"], disabled: ["+taintStrategy+"]}}}]")
	if err != nil || policy.Covers("shop") {
		t.Errorf("with its only strategy disabled, the policy is %+v (error %v)", policy, err)
	}
}

func TestProfilesAddUp(t *testing.T) {
	policy, err := read(t, "\uFEFF"+strings.ReplaceAll(head+`maxNoOfPodsToEvictPerNamespace: 2
profiles:
- name: first
  pluginConfig:
  - {name: DefaultEvictor}
  - {name: RemovePodsViolatingNodeTaints, args: {namespaces: {exclude: [a]}}}
  - {name: RemovePodsViolatingNodeAffinity, args: {namespaces: {include: [a]}, nodeAffinityType: [requiredDuringSchedulingIgnoredDuringExecution]}}
  plugins:
    deschedule: {enabled: [RemovePodsViolatingNodeTaints, RemovePodsViolatingNodeAffinity]}
- name: second
  plugins:
    balance: {enabled: [RemovePodsViolatingTopologySpreadConstraint]}
`, "\n", "\r\n"))
	if err != nil {
		t.Fatal(err)
	}
	if policy.PerNamespace == nil || *policy.PerNamespace != 2 || policy.PerNode != nil || policy.Total != nil {
		t.Errorf("the limits are %+v", policy.Limits)
	}
	for rule, want := range map[Rule][2]bool{
		Taints: {false, true}, RequiredNodeAffinity: {true, false}, RequiredSpread: {true, true},
		PreferredNodeAffinity: {}, PreferredSpread: {}, PodAntiAffinity: {},
	} {
		if got := [2]bool{policy.Applies(rule, "a"), policy.Applies(rule, "b")}; got != want {
			t.Errorf("%s applies in a and b: %v, want %v", rule, got, want)
		}
	}
}

func TestRefusalsNameTheSetting(t *testing.T) {
	taints := func(args string) string { return with(taintStrategy, "{name: "+taintStrategy+", args: {"+args+"}}") }
	for _, c := range []struct{ text, want string }{
		{"", "no strategy is enabled"},
		{"[a]", "apiVersion: descheduler/v1alpha2"},
		{"apiVersion: descheduler/v1alpha1\nkind: DeschedulerPolicy", "apiVersion: descheduler/v1alpha2"},
		{head, "no strategy is enabled"},
		{head + "kind: Other", `:3: the key "kind" is repeated`},
		{head + "profils: []", `:3: the key "profils" is unknown or not supported; did you mean "profiles"?`},
		{head + "nodeSelector: a=b", `"nodeSelector"`},
		{head + "maxNoOfPodsToEvictTotal: -1", "maxNoOfPodsToEvictTotal"},
		{head + "profiles: [{plugins: {evict: {}}}]", "plugins.evict"},
		{head + "profiles: [{plugins: {deschedule: {disabled: [PodLifetime]}}}]", `disabled names the unknown plugin "PodLifetime"; did you mean "PodLifeTime"?`},
		{with("PodLifeTime", ""), "PodLifeTime is not supported"},
		{with(spreadStrategy, ""), "not supported under plugins.deschedule"},
		{with(nodeAffinityStrategy, ""), "nodeAffinityType must list"},
		{with(nodeAffinityStrategy, "{name: "+nodeAffinityStrategy+", args: {nodeAffinityType: [soft]}}"), `cannot be "soft"`},
		{with(taintStrategy, "{name: DefaultEvictor, args: {minReplicas: 2}}"), `"minReplicas"`},
		{with(taintStrategy, "{name: DefaultEvictor, args: {noEvictionPolicy: mandatory}}"), `did you mean "Mandatory"?`},
		{with(taintStrategy, "{name: DefaultEvictor, args: {podProtections: {extraEnabled: [PodsWithoutPDB]}}}"), `"PodsWithoutPDB" is not supported`},
		{with(taintStrategy, "{name: DefaultEvictor, args: {podProtections: {config: {PodsWithPVC: {protectedStorageClasses: [{name: a}]}}}}}"), "would protect nothing"},
		{with(taintStrategy, "{name: "+antiAffinityStrategy+"}"), antiAffinityStrategy + " is repeated, or its plugin is not enabled"},
		{taints("excludedTaints: [a]"), `"excludedTaints"`},
		{taints("nodeAffinityType: [a]"), `"nodeAffinityType"`},
		{taints("namespaces: {include: [a], exclude: [b]}"), "both include and exclude"},
	} {
		if _, err := read(t, c.text); err == nil || !strings.Contains(err.Error(), c.want) || !strings.Contains(err.Error(), "policy.yaml") {
			t.Errorf("%s\ngave %v, want %q", c.text, err, c.want)
		}
	}
}
