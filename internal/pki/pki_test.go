package pki

import (
	"bytes"
	"os"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func newStore(t *testing.T) Store {
	store := Store(t.TempDir())
	must(t, store.CreateRoots())
	return store
}

func TestWhenALeafIsReissued(t *testing.T) {
	for name, c := range map[string]struct {
		change   func(*testing.T, Store, *Leaf)
		reissued bool
	}{
		"unchanged":    {func(*testing.T, Store, *Leaf) { time.Sleep(DefaultLifetime / 2) }, false},
		"reordered":    {func(_ *testing.T, _ Store, l *Leaf) { l.Hosts = []string{"::1", "Name.test", "::1"} }, false},
		"old":          {func(*testing.T, Store, *Leaf) { time.Sleep(DefaultLifetime * 3 / 4) }, true},
		"expired":      {func(*testing.T, Store, *Leaf) { time.Sleep(2 * DefaultLifetime) }, true},
		"shorter life": {func(_ *testing.T, _ Store, l *Leaf) { l.Lifetime = time.Hour }, true},
		"missing":      {func(t *testing.T, s Store, l *Leaf) { must(t, os.Remove(s.LeafFile(l.Name))) }, true},
		"new name":     {func(_ *testing.T, _ Store, l *Leaf) { l.Hosts = append(l.Hosts, "other.test") }, true},
		"another CA":   {func(_ *testing.T, _ Store, l *Leaf) { l.Authority = EtcdCA }, true},
		"damaged":      {func(t *testing.T, s Store, l *Leaf) { must(t, os.Truncate(s.LeafFile(l.Name), 700)) }, true},
	} {
		synctest.Test(t, func(t *testing.T) {
			store, leaf := newStore(t), Leaf{Name: "leaf", Authority: ServingCA, User: "server", Hosts: []string{"Name.test", "::1"}}
			before, err := store.Ensure(leaf)
			must(t, err)
			c.change(t, store, &leaf)
			after, err := store.Ensure(leaf)
			must(t, err)
			if bytes.Equal(before.Cert, after.Cert) == c.reissued {
				t.Errorf("%s: want reissued %t", name, c.reissued)
			}
		})
	}
}

func TestDamagedRootsAreNamedAndKept(t *testing.T) {
	for _, file := range []string{"client-ca.crt", "serving-ca.key", "service-account.key", "encryption.yaml"} {
		store := newStore(t)
		must(t, store.CheckRoots())
		must(t, os.Truncate(store.path(file), 150))
		must(t, store.CreateRoots())
		if err := store.CheckRoots(); err == nil || !strings.Contains(err.Error(), file) {
			t.Errorf("%s cut short: %v", file, err)
		}
	}
}

func TestInterruptedCreationIsCompleted(t *testing.T) {
	store := newStore(t)
	must(t, os.Remove(store.CACert(ClientCA)))
	must(t, store.CreateRoots())
	must(t, store.CheckRoots())
}

func TestLeafFromTheFutureIsReissued(t *testing.T) {
	var store Store
	leaf := Leaf{Name: "leaf", Authority: ClientCA, User: "client"}
	dir := t.TempDir()
	var before Credential
	// Each bubble's clock begins at the same moment.
	synctest.Test(t, func(t *testing.T) {
		store = Store(dir)
		must(t, store.CreateRoots())
		time.Sleep(24 * time.Hour)
		leaf.Lifetime = 12 * time.Hour
		var err error
		before, err = store.Ensure(leaf)
		must(t, err)
	})
	synctest.Test(t, func(t *testing.T) {
		leaf.Lifetime = DefaultLifetime
		after, err := store.Ensure(leaf)
		must(t, err)
		if bytes.Equal(before.Cert, after.Cert) {
			t.Error("a certificate that is not yet valid was kept")
		}
	})
}

func TestRecordOfIssuedCertificates(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := newStore(t)
		issue := func(name, user string) {
			_, err := store.Issue(Leaf{Name: name, Authority: ClientCA, User: user, Lifetime: time.Hour})
			must(t, err)
		}
		issue("", "forgotten")
		time.Sleep(recordRetention + 2*time.Hour)
		issue("../unit", "replaced")
		issue("../unit", "current")
		issue("", "ada")
		issue("", "ada")
		certificates, err := store.Certificates()
		must(t, err)
		var users []string
		for _, certificate := range certificates {
			if certificate.Kind != KindAuthority {
				users = append(users, string(certificate.Kind)+" "+certificate.Subject)
			}
		}
		if got := strings.Join(users, ", "); got != "issued current, issued ada, issued ada" {
			t.Errorf("the store lists %s", got)
		}
	})
}

func TestRenewalKeepsWhatALeafSays(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := newStore(t)
		leaf := Leaf{Name: "leaf", Authority: EtcdCA, User: "u", Groups: []string{"g"}, Hosts: []string{"Z.test", "a.test", "0::1", "127.0.0.1"}}
		first, err := store.Ensure(leaf)
		must(t, err)
		for _, due := range []bool{false, true} {
			must(t, store.Renew(nil, DefaultLifetime))
			stored, err := os.ReadFile(store.LeafFile(leaf.Name))
			must(t, err)
			ensured, err := store.Ensure(leaf)
			must(t, err)
			if bytes.HasPrefix(stored, first.Cert) == due || !bytes.HasPrefix(stored, ensured.Cert) {
				t.Errorf("due %t: it was renewed at the wrong time, or into another leaf", due)
			}
			time.Sleep(DefaultLifetime * 3 / 4)
		}
	})
}
