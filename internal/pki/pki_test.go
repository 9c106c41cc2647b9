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
		"unchanged":  {func(*testing.T, Store, *Leaf) { time.Sleep(DefaultLifetime / 2) }, false},
		"reordered":  {func(_ *testing.T, _ Store, l *Leaf) { l.Hosts = []string{"::1", "Name.test", "::1"} }, false},
		"old":        {func(*testing.T, Store, *Leaf) { time.Sleep(DefaultLifetime * 3 / 4) }, true},
		"new name":   {func(_ *testing.T, _ Store, l *Leaf) { l.Hosts = append(l.Hosts, "other.test") }, true},
		"another CA": {func(_ *testing.T, _ Store, l *Leaf) { l.Authority = EtcdCA }, true},
		"damaged":    {func(t *testing.T, s Store, l *Leaf) { must(t, os.Truncate(s.LeafFile(l.Name), 700)) }, true},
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
