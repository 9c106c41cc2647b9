package rotation

import (
	"context"
	"crypto/x509"
	"encoding/json"
	"log/slog"
	"os"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes/fake"

	"github.com/master/master/internal/nodes"
	"github.com/master/master/internal/pki"
)

// alone is a master without peers, components or nodes.
type alone struct {
	Process
	store  pki.Store
	manual bool
}

func (alone) Names() []string                       { return []string{"the master"} }
func (alone) Peers(context.Context) (Peers, error)  { return Peers{}, nil }
func (alone) PublishForNodes(context.Context) error { return nil }
func (alone) Overrides(pki.Authority) []string      { return nil }
func (alone) Kubelets(*x509.Certificate) []string   { return nil }
func (a alone) ManualKubeletApproval() bool         { return a.manual }

func (a alone) Enforce(_ context.Context, authority pki.Authority, _, now pki.Rotation) error {
	return a.store.SetRotation(authority, now)
}

func singleMaster(t *testing.T, manual bool) *Rotator {
	store := pki.Store(t.TempDir())
	must(t, store.CreateRoots())
	return New(Options{Process: alone{store: store, manual: manual}, Store: store, Client: fake.NewClientset(), Log: slog.New(slog.DiscardHandler)})
}

// run returns the steps of a command that must succeed.
func run(t *testing.T, r *Rotator, verb Verb, authority pki.Authority) string {
	t.Helper()
	result, err := r.Do(t.Context(), Request{Verb: verb, Authority: authority})
	if err != nil || !result.Done {
		t.Fatalf("%s: %+v, %v", commandLine(verb, authority), result, err)
	}
	return strings.Join(result.Steps, "\n")
}

func TestASingleMasterFollowsNoAnnouncement(t *testing.T) {
	r := singleMaster(t, false)
	record, err := r.Store.NewRotation(pki.ClientCA, nil)
	must(t, err)
	must(t, r.announce(t.Context(), pki.ClientCA, record, nil, false))
	must(t, r.round(t.Context()))
	if now, err := r.Store.Rotation(pki.ClientCA); err != nil || now.Generation != 0 {
		t.Errorf("the rotation is in phase %q (%v)", now.Phase, err)
	}
}

func TestADroppedKeyAnnouncesNothing(t *testing.T) {
	store, record, _, _ := issuing(t, pki.Leaf{Authority: pki.ClientCA})
	finished := record.Next(pki.Finished)
	must(t, store.SetRotation(pki.ClientCA, finished))
	next, err := store.NewRotation(pki.ClientCA, nil)
	must(t, err)
	for name, c := range map[string]struct {
		pki.Rotation
		taken, refused bool
	}{
		"the same record":     {finished, false, false},
		"the same generation": {record.Next(pki.Reverting), false, true},
		"a later generation":  {finished.Next(pki.Trusting), false, true},
		"the next rotation":   {next, true, false},
	} {
		sealed, err := seal(pki.ClientCA, c.Rotation)
		must(t, err)
		entry, err := json.Marshal(announcement{Generation: c.Generation, Sealed: sealed})
		must(t, err)
		got, err := New(Options{Store: store}).newerRecord(board{string(pki.ClientCA): entry}, pki.ClientCA, finished)
		if (got != nil) != c.taken || (err != nil) != c.refused {
			t.Errorf("%s: taken is %t, and the error %v", name, got != nil, err)
		}
	}
}

func TestFinishAgainRemovesARepublishedCA(t *testing.T) {
	for authority, entry := range authenticationEntries {
		r := singleMaster(t, false)
		run(t, r, Begin, authority)
		run(t, r, Finish, authority)
		record, configMaps := r.enforced[authority], r.Client.CoreV1().ConfigMaps(metav1.NamespaceSystem)
		_, err := configMaps.Create(t.Context(), &corev1.ConfigMap{
			ObjectMeta: metav1.ObjectMeta{Name: authenticationConfigMap},
			Data:       map[string]string{entry: string(record.Old.Cert) + string(record.New.Cert)},
		}, metav1.CreateOptions{})
		must(t, err)
		run(t, r, Finish, authority)
		stored, err := configMaps.Get(t.Context(), authenticationConfigMap, metav1.GetOptions{})
		must(t, err)
		if stored.Data[entry] != string(record.New.Cert) {
			t.Errorf("%s does not hold just the new CA", entry)
		}
		c := command{Rotator: r, Request: Request{Verb: Finish, Authority: authority}, current: record, reports: []report{{Copies: []string{"Copy it."}}}}
		if steps := c.result(true).Steps; !strings.Contains(steps[1], commandLine(Finish, authority)) {
			t.Errorf("the step after the copies is %q", steps[1])
		}
	}
}

func TestStepsAndScriptOfEachAuthority(t *testing.T) {
	for _, manual := range []bool{false, true} {
		r := singleMaster(t, manual)
		for _, authority := range []pki.Authority{pki.KubeletServingCA, pki.ClientCA, pki.ServingCA} {
			begun := run(t, r, Begin, authority)
			script, err := os.ReadFile(nodes.RenewScript(r.Store))
			must(t, err)
			finished := run(t, r, Finish, authority)
			for _, c := range []struct {
				text, part string
				want       bool
			}{
				{string(script), "renew_server=true", authority == pki.KubeletServingCA},
				{begun, "certificate approve", authority == pki.KubeletServingCA && manual},
				{begun, "rollout restart daemonset/konnectivity-agent", authority == pki.ServingCA},
				{finished, commandLine(Begin, pki.ServingCA), authority == pki.ClientCA},
			} {
				if strings.Contains(c.text, c.part) != c.want {
					t.Errorf("%s, manual approval %t: the presence of %q should be %t", authority, manual, c.part, c.want)
				}
			}
		}
	}
}
