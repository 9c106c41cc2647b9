package rotation

import (
	"bytes"
	"crypto/x509"
	"encoding/base64"
	"encoding/json"
	"errors"
	"strings"
	"testing"

	"github.com/master/master/internal/migration/units"
	"github.com/master/master/internal/pki"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// issuing returns a store in the middle of a rotation, and a leaf from each CA.
func issuing(t *testing.T, leaf pki.Leaf) (store pki.Store, record pki.Rotation, fromOld, fromNew *x509.Certificate) {
	store = pki.Store(t.TempDir())
	must(t, store.CreateRoots())
	record, err := store.NewRotation(leaf.Authority, nil)
	must(t, err)
	before, err := store.Issue(leaf)
	must(t, err)
	record = record.Next(pki.Issuing)
	must(t, store.SetRotation(leaf.Authority, record))
	after, err := store.Issue(leaf)
	must(t, err)
	return store, record, before.Certificate(), after.Certificate()
}

func TestOnlyAMasterCanReadOrMakeAnAnnouncement(t *testing.T) {
	store, stranger := pki.Store(t.TempDir()), pki.Store(t.TempDir())
	must(t, errors.Join(store.CreateRoots(), stranger.CreateRoots()))
	announced := func(by pki.Store, claimed int) (board, pki.Rotation) {
		record, err := by.NewRotation(pki.ClientCA, nil)
		must(t, err)
		sealed, err := seal(pki.ClientCA, record)
		must(t, err)
		if bytes.Contains(sealed, []byte(base64.StdEncoding.EncodeToString(record.New.Key))) {
			t.Error("the key is in the clear")
		}
		entry, err := json.Marshal(announcement{Generation: claimed, Sealed: sealed})
		must(t, err)
		return board{string(pki.ClientCA): entry}, record
	}
	r := New(Options{Store: store})
	genuine, record := announced(store, 1)
	if got, err := r.newerRecord(genuine, pki.ClientCA, pki.Rotation{}); err != nil || got == nil || !bytes.Equal(got.New.Key, record.New.Key) {
		t.Errorf("a genuine announcement was not taken: %v", err)
	}
	if got, err := r.newerRecord(genuine, pki.ClientCA, record.Next(pki.Finished)); got != nil || err != nil {
		t.Errorf("a replayed announcement was not ignored: %v", err)
	}
	forged, _ := announced(stranger, 1)
	renumbered, _ := announced(store, 9)
	for name, b := range map[string]board{"forged": forged, "renumbered": renumbered} {
		if got, err := r.newerRecord(b, pki.ClientCA, pki.Rotation{}); got != nil || err == nil {
			t.Errorf("a %s announcement was not refused", name)
		}
	}
}

func TestWhenAKubeletDepends(t *testing.T) {
	for _, authority := range []pki.Authority{pki.ServingCA, pki.ClientCA, pki.KubeletServingCA} {
		store, record, fromOld, fromNew := issuing(t, pki.Leaf{Authority: authority})
		serving, err := store.TrustedCAs(pki.ServingCA)
		must(t, err)
		onlyOld := [][]byte{record.Old.Certificate().RawSubject}
		both := [][]byte{onlyOld[0], record.New.Certificate().RawSubject}
		down := errors.New("refused")
		for i, c := range map[pki.Authority][]struct {
			kubelet
			onOld, onNew bool
		}{
			pki.ServingCA: {{kubelet{trusted: onlyOld}, true, false}, {kubelet{trusted: both}, false, false}, {kubelet{unreachable: down}, true, false}},
			pki.ClientCA: {
				{kubelet{trusted: both}, true, false},
				{kubelet{unreachable: down}, true, true},
				{kubelet{unreachable: down, issued: fromOld}, true, false},
				{kubelet{trusted: both, callsWithNew: true}, false, true},
				{kubelet{trusted: both, callsWithNew: true, issued: fromOld}, true, false},
				{kubelet{trusted: onlyOld, issued: fromNew}, true, true},
				{kubelet{trusted: [][]byte{serving[0].RawSubject}, issued: fromNew}, false, true},
			},
			pki.KubeletServingCA: {
				{kubelet{served: fromOld, issued: fromNew}, true, false},
				{kubelet{served: fromNew}, false, true},
				{kubelet{unreachable: down}, true, true},
				{kubelet{unreachable: down, issued: fromNew}, false, true},
			},
		}[authority] {
			onOld, onNew := c.dependence(authority, record, serving), c.dependence(authority, record.Next(pki.Reverting), serving)
			if (onOld != "") != c.onOld || (onNew != "") != c.onNew {
				t.Errorf("%s, case %d: finish says %q, and abort %q", authority, i, onOld, onNew)
			}
		}
		early := pki.Rotation{Phase: pki.Trusting, Old: record.Old, New: record.New}.Next(pki.Reverting)
		if reason := (kubelet{unreachable: down}).dependence(authority, early, serving); reason != "" {
			t.Errorf("%s: the new CA has never issued, and abort says %q", authority, reason)
		}
	}
}

func TestWhenAUnitDepends(t *testing.T) {
	_, record, fromOld, fromNew := issuing(t, pki.Leaf{Authority: pki.ClientCA})
	ours := units.Unit{Name: "u", Component: "scheduler", Files: []string{"client-ca.crt"}}
	stock, signer := ours, ours
	stock.Stock, signer.Files = true, []string{"client-ca.crt", "copy-of-client-ca.crt", "copy-of-client-ca.key"}
	laterSigner := signer
	laterSigner.Authorities = map[pki.Authority]string{pki.ClientCA: pki.KeyID(record.New.Certificate())}
	apiServer := units.Unit{Name: "other", Component: "apiserver", Files: []string{"data/pki/client-ca.crt", "data/pki/client-ca.key"}}
	for i, c := range []struct {
		units.Unit
		cert         *x509.Certificate
		onOld, onNew string
	}{
		{ours, fromOld, "copy", ""}, {ours, fromNew, "", "copy"}, {stock, fromOld, "split", ""},
		{signer, fromNew, "split", "copy"}, {laterSigner, fromNew, "", "split"}, {apiServer, fromOld, "", ""},
	} {
		for phase, want := range map[pki.Phase]string{pki.Issuing: c.onOld, pki.Reverting: c.onNew} {
			remedy := unit{c.Unit, pki.ClientCA, record.Next(phase), []pki.Certificate{{Name: "u", Parsed: c.cert}}}.dependence()
			if got, _, _ := strings.Cut(remedy, " "); got != want {
				t.Errorf("case %d, %s: want %q, got %q", i, phase, want, remedy)
			}
		}
	}
}
