package keyrotation

import (
	"crypto/rand"
	"crypto/rsa"
	"maps"
	"os"
	"slices"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/util/keyutil"

	"github.com/master/master/internal/files/atomicfile"
	"github.com/master/master/internal/pki"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func newSession(t *testing.T) *session {
	s := &session{store: pki.Store(t.TempDir())}
	must(t, s.store.CreateRoots())
	return s
}

func withEncryption(t *testing.T, resources string) *session {
	s := newSession(t)
	resources = strings.ReplaceAll(resources, "KEYS", "{keys: [{name: own, secret: "+pki.NewEncryptionKey("").Secret+"}]}")
	must(t, atomicfile.Write(s.store.EncryptionConfig(), []byte("apiVersion: apiserver.config.k8s.io/v1\nkind: EncryptionConfiguration\nresources: "+resources)))
	return s
}

// save writes a file, and checks the stage at which a later step finds it.
func save(t *testing.T, s *session, kind Kind, file keyFile, name string, want stage) {
	t.Helper()
	must(t, s.write(file))
	read, err := s.read(kind)
	must(t, err)
	if got := read.stageOf(name); got != want || read.stageOf("") != absent {
		t.Fatalf("the stage is %d, want %d", got, want)
	}
}

func TestEncryptionKeepsEachEntrysCipher(t *testing.T) {
	s := withEncryption(t, `[
  {resources: [events], providers: [{identity: {}}]},
  {resources: [secrets], providers: [{aescbc: KEYS}, {secretbox: KEYS}, {identity: {}}]},
  {resources: ["*.example.com"], providers: [{aesgcm: KEYS}]}]`)
	file, err := readEncryptionFile(s.store)
	must(t, err)
	name, err := file.add()
	must(t, err)
	requirePrefixes := func(readable int, key string) {
		t.Helper()
		reading, writing := file.prefixes()
		if want := []string{"k8s:enc:aescbc:v1:" + key + ":", "k8s:enc:aesgcm:v1:" + key + ":"}; reading.Len() != readable || !slices.Equal(slices.Sorted(maps.Keys(writing)), want) {
			t.Errorf("the file reads %v, and writes %v", reading, writing)
		}
	}
	save(t, s, Encryption, file, name, added)
	requirePrefixes(5, "own")
	file.promote(name)
	save(t, s, Encryption, file, name, promoted)
	requirePrefixes(5, name)
	file.dropOldKeys()
	save(t, s, Encryption, file, name, alone)
	requirePrefixes(2, name)

	for resource, want := range map[string]int{"events": 1, "secrets": 2, "widgets.example.com": 1, "pods": 0} {
		if got := file.providersOf(schema.ParseGroupResource(resource)); len(got) != want {
			t.Errorf("%s has %d providers, want %d", resource, len(got), want)
		}
	}
}

func TestEncryptionFilesThatCannotBeRotated(t *testing.T) {
	for providers, want := range map[string]string{
		`{kms: {apiVersion: v2, name: vault, endpoint: "unix:///kms"}}, {aescbc: KEYS}`: "KMS plugin vault",
		`{identity: {}}, {aescbc: KEYS}`:                                                "encrypts nothing",
		``:                                                                              "not a whole EncryptionConfiguration",
	} {
		if _, err := withEncryption(t, "[{resources: [secrets], providers: ["+providers+"]}]").read(Encryption); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s gives %v", providers, err)
		}
	}
}

func TestSigningKeyKeepsItsAlgorithmAndRetiresThePrivateHalf(t *testing.T) {
	s := newSession(t)
	old, err := rsa.GenerateKey(rand.Reader, 2048)
	must(t, err)
	text, err := keyutil.MarshalPrivateKeyToPEM(old)
	must(t, err)
	must(t, atomicfile.Write(s.store.ServiceAccountKey(), text))
	upstreamSigner := func() string {
		signer, err := keyutil.PrivateKeyFromFile(s.store.ServiceAccountKey())
		must(t, err)
		if accepted, err := keyutil.PublicKeysFromFile(s.store.ServiceAccountKey()); len(accepted) != 2 {
			t.Errorf("upstream accepts %d keys (%v)", len(accepted), err)
		}
		return keyID(signer.(*rsa.PrivateKey).Public())
	}

	file, err := readSigningFile(s.store)
	must(t, err)
	id, err := file.add()
	must(t, err)
	save(t, s, ServiceAccount, file, id, added)
	if upstreamSigner() != keyID(old.Public()) || !file.lastRetired().IsZero() {
		t.Error("the new key signs before every server accepts it")
	}
	file.promote(id)
	save(t, s, ServiceAccount, file, id, promoted)
	file, err = readSigningFile(s.store)
	must(t, err)
	if upstreamSigner() != id || file.keys[1].isPrivate() || file.lastRetired().IsZero() {
		t.Error("the old key has not been retired")
	}

	// The file from before the rotation is now a mistake, which the start would name.
	must(t, atomicfile.Write(s.store.ServiceAccountKey(), text))
	if err := s.checkOwnsKey(ServiceAccount); err == nil || !strings.Contains(err.Error(), "no longer holds the key") {
		t.Errorf("the earlier file gives %v", err)
	}
}

func TestALinkIsNotReplaced(t *testing.T) {
	s := newSession(t)
	elsewhere := t.TempDir() + "/keys.yaml"
	must(t, os.Rename(s.store.EncryptionConfig(), elsewhere))
	must(t, os.Symlink(elsewhere, s.store.EncryptionConfig()))
	if err := s.checkOwnsKey(Encryption); err == nil || !strings.Contains(err.Error(), elsewhere) {
		t.Errorf("a link gives %v", err)
	}
}

func TestServersAtOneAddressAreRefused(t *testing.T) {
	s := &session{Options: Options{Self: Master{URL: "https://master:6443"}}}
	own := &server{name: "own", url: "https://127.0.0.1:6443", own: true}
	must(t, s.checkDistinct([]*server{own, {name: "unit", url: "https://master:6444"}}))
	if err := s.checkDistinct([]*server{own, {name: "unit", url: s.Self.URL, forget: "retire it"}}); err == nil || !strings.Contains(err.Error(), "retire it") {
		t.Errorf("a unit that waits for the master's port gives %v", err)
	}
}
