package pki

import (
	"bytes"
	"crypto/x509"
	"os"
	"slices"
	"strings"
	"testing"

	certutil "k8s.io/client-go/util/cert"
)

// verifies reports whether a peer with these CAs accepts a chain.
func verifies(t *testing.T, chainPEM, trusted []byte) bool {
	t.Helper()
	chain, err := certutil.ParseCertsPEM(chainPEM)
	must(t, err)
	roots, err := certutil.NewPoolFromBytes(trusted)
	must(t, err)
	intermediates, err := certutil.NewPoolFromBytes(chainPEM)
	must(t, err)
	_, err = chain[0].Verify(x509.VerifyOptions{Roots: roots, Intermediates: intermediates, KeyUsages: chain[0].ExtKeyUsage})
	return err == nil
}

func contents(t *testing.T, path string) []byte {
	t.Helper()
	data, err := os.ReadFile(path)
	must(t, err)
	return data
}

func TestWhoAcceptsALeafInEachPhase(t *testing.T) {
	for _, leaf := range []Leaf{
		{Name: "server", Authority: ServingCA, Hosts: []string{"a.test"}},
		{Name: "peer", Authority: EtcdCA, Hosts: []string{"a.test"}},
		{Name: "proxy", Authority: FrontProxyCA},
		{Name: "to-kubelets", Authority: ClientCA, CrossSigner: ServingCA},
		{Name: "user", Authority: ClientCA},
	} {
		for _, last := range []Phase{Finished, Aborted} {
			store := newStore(t)
			first := store.FirstPublicKey(leaf.Authority)
			r, err := store.NewRotation(leaf.Authority, nil)
			must(t, err)
			for _, phase := range []Phase{Trusting, Issuing, Reverting, Issuing, last} {
				r = r.Next(phase)
				must(t, store.SetRotation(leaf.Authority, r))
				must(t, store.Renew([]Leaf{leaf}, DefaultLifetime))
				chain := contents(t, store.LeafFile(leaf.Name))
				byNew := phase == Issuing || phase == Finished
				byOld := !byNew || phase == Issuing && leaf.Name != "user"
				if verifies(t, chain, r.Old.Cert) != byOld || verifies(t, chain, r.New.Cert) != byNew {
					t.Errorf("%s, %s: want it accepted by the old CA %t, and by the new %t", leaf.Name, phase, byOld, byNew)
				}
				trusted, err := store.TrustedCAs(leaf.Authority)
				must(t, err)
				signing, err := certutil.CertsFromFile(store.SigningCert(leaf.Authority))
				must(t, err)
				if (len(trusted) == 2) != r.InProgress() || len(signing) != 1 || !signing[0].Equal(trusted[0]) {
					t.Errorf("%s, %s: %d CAs are trusted, and %d sign", leaf.Name, phase, len(trusted), len(signing))
				}
			}
			if !bytes.Equal(first, store.FirstPublicKey(leaf.Authority)) {
				t.Errorf("%s: the first public key has changed", leaf.Authority)
			}
		}
	}
}

// Each subset of the files stands for a kill at some moment, and for a snapshot taken then.
func TestAnInterruptedPhaseIsCompleted(t *testing.T) {
	for _, phases := range [][]Phase{{Trusting}, {Trusting, Issuing}, {Issuing, Finished}, {Issuing, Aborted}, {Finished}} {
		for written := range 4 {
			store := newStore(t)
			r, err := store.NewRotation(ClientCA, nil)
			must(t, err)
			for _, phase := range phases[:len(phases)-1] {
				must(t, store.SetRotation(ClientCA, r.Next(phase)))
			}
			r = r.Next(phases[len(phases)-1])
			signing, _ := r.Signing()
			must(t, store.writeRotation(ClientCA, r))
			if written&1 != 0 {
				must(t, os.WriteFile(store.CACert(ClientCA), r.trusted(), 0o600))
			}
			if written&2 != 0 {
				must(t, os.WriteFile(store.CAKey(ClientCA), signing.Key, 0o600))
			}
			roots, err := store.ReadRoots()
			must(t, err)
			copied := Store(t.TempDir())
			must(t, copied.WriteRoots(roots))
			for _, s := range []Store{store, copied} {
				must(t, s.SyncFiles())
				must(t, s.CheckRoots())
				if !bytes.Equal(contents(t, s.CACert(ClientCA)), r.trusted()) || !bytes.Equal(contents(t, s.CAKey(ClientCA)), signing.Key) {
					t.Errorf("%v, files %b: they do not follow the record", phases, written)
				}
			}
		}
	}
}

func TestTheFilesCountAgainAfterARotation(t *testing.T) {
	store := newStore(t)
	r, err := store.NewRotation(ServingCA, nil)
	must(t, err)
	must(t, store.SetRotation(ServingCA, r.Next(Finished)))
	if stored, err := store.Rotation(ServingCA); err != nil || stored.Old.Key != nil {
		t.Errorf("the dropped key is still stored (%v)", err)
	}
	key, err := readKey(store.CAKey(ServingCA))
	must(t, err)
	renewed, err := newCACert("renewed", key)
	must(t, err)
	must(t, os.WriteFile(store.CACert(ServingCA), renewed, 0o600))
	must(t, store.SyncFiles())
	if !bytes.Equal(contents(t, store.CACert(ServingCA)), renewed) {
		t.Error("an operator's renewal was overwritten")
	}
}

// kubeadm's nodes have one CA, and an adopted cluster has one for both purposes.
func TestKubeletsAcceptTheAPIServerThroughBothRotations(t *testing.T) {
	for _, order := range [][]Authority{{ServingCA, ClientCA}, {ClientCA, ServingCA}} {
		store := newStore(t)
		must(t, os.WriteFile(store.CACert(ClientCA), contents(t, store.CACert(ServingCA)), 0o600))
		must(t, os.WriteFile(store.CAKey(ClientCA), contents(t, store.CAKey(ServingCA)), 0o600))
		leaves := []Leaf{{Name: "server", Authority: ServingCA, Hosts: []string{"a.test"}}, {Name: "client", Authority: ClientCA, CrossSigner: ServingCA}}
		for _, authority := range order {
			r, err := store.NewRotation(authority, nil)
			must(t, err)
			// The node is always one phase behind.
			for _, phase := range []Phase{Issuing, Finished} {
				onNode, err := store.NodeTrust()
				must(t, err)
				must(t, store.SetRotation(authority, r.Next(phase)))
				must(t, store.Renew(leaves, DefaultLifetime))
				for _, leaf := range leaves {
					if !verifies(t, contents(t, store.LeafFile(leaf.Name)), onNode) {
						t.Errorf("%v, %s is %s: the node refuses the %s", order, authority, phase, leaf.Name)
					}
				}
			}
		}
	}
}

func TestASuppliedCAIsChecked(t *testing.T) {
	store, other := newStore(t), newStore(t)
	files := func(s Store, a Authority) Credential {
		return Credential{contents(t, s.CACert(a)), contents(t, s.CAKey(a))}
	}
	leaf, err := other.Issue(Leaf{Authority: ClientCA, User: "ada"})
	must(t, err)
	good := files(other, EtcdCA)
	for want, supplied := range map[string]Credential{
		"not a CA":          leaf,
		"does not match":    {good.Cert, leaf.Key},
		"needs a PEM":       {},
		"old one's subject": files(store, ClientCA),
		"key of its own":    files(store, EtcdCA),
	} {
		if _, err := store.NewRotation(ClientCA, &supplied); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("want %q, got %v", want, err)
		}
	}
	// The bundle is published, so it must not keep a key that came in the same file.
	for authority, want := range map[Authority]int{ClientCA: 1, ServingCA: 2} {
		both := slices.Concat(good.Cert, files(other, FrontProxyCA).Cert, good.Key)
		r, err := store.NewRotation(authority, &Credential{both, both})
		must(t, err)
		if got := bytes.Count(r.New.Cert, []byte("-----BEGIN")); got != want {
			t.Errorf("%s keeps %d blocks", authority, got)
		}
	}
}

func TestAFileWithTwoCAs(t *testing.T) {
	for _, authority := range Authorities {
		for _, ownFirst := range []bool{true, false} {
			store := newStore(t)
			own, extra := contents(t, store.CACert(authority)), contents(t, newStore(t).CACert(authority))
			first := store.FirstPublicKey(authority)
			both := slices.Concat(extra, own)
			if ownFirst {
				both = slices.Concat(own, extra)
			}
			must(t, os.WriteFile(store.CACert(authority), both, 0o600))
			must(t, store.CheckRoots())
			if !bytes.Equal(first, store.FirstPublicKey(authority)) {
				t.Errorf("%s: the first public key has changed", authority)
			}
			must(t, store.SyncFiles())
			if !bytes.Equal(contents(t, store.CACert(authority)), slices.Concat(own, extra)) || !bytes.Equal(contents(t, store.SigningCert(authority)), own) {
				t.Errorf("%s: want both CAs trusted, and its own to sign", authority)
			}

			r, err := store.NewRotation(authority, nil)
			must(t, err)
			r = r.Next(Finished)
			must(t, store.SetRotation(authority, r))
			if len(r.Dropped()) != 2 || !bytes.Equal(contents(t, store.CACert(authority)), r.New.Cert) {
				t.Errorf("%s: a rotation has not dropped both", authority)
			}
		}
	}
}
