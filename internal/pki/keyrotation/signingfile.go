package keyrotation

import (
	"context"
	"crypto"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/rsa"
	"crypto/sha256"
	"crypto/x509"
	"encoding/base64"
	"encoding/pem"
	"fmt"
	"os"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/util/keyutil"

	"github.com/master/master/internal/pki"
)

// retiredHeader is the PEM header that says when another key was promoted in a key's place.
const retiredHeader = "Retired"

// signingFile is pki/service-account.key. Upstream signs with the file's first private key,
// and accepts tokens of all its keys. Of a retired key, only the public half is kept.
type signingFile struct {
	file string
	// keys begins with the one that signs.
	keys []signingKey
	// onlyTrusted, if set, lists the only keys that an API server may accept.
	onlyTrusted sets.Set[string]
}

type signingKey struct {
	id     string
	public crypto.PublicKey
	block  *pem.Block
}

// keyID returns the ID by which tokens and the API server's key set name a key.
func keyID(public crypto.PublicKey) string {
	der, _ := x509.MarshalPKIXPublicKey(public) // keyutil returns only keys that encode
	digest := sha256.Sum256(der)
	return base64.RawURLEncoding.EncodeToString(digest[:])
}

func parseSigningKeys(content []byte) (keys []signingKey) {
	for block, rest := pem.Decode(content); block != nil; block, rest = pem.Decode(rest) {
		// Upstream skips other blocks too, such as EC PARAMETERS.
		if public, err := keyutil.ParsePublicKeysPEM(pem.EncodeToMemory(block)); err == nil {
			keys = append(keys, signingKey{keyID(public[0]), public[0], block})
		}
	}
	return keys
}

func (k signingKey) isPrivate() bool {
	_, err := keyutil.ParsePrivateKeyPEM(pem.EncodeToMemory(k.block))
	return err == nil
}

func readSigningFile(store pki.Store) (*signingFile, error) {
	content, err := os.ReadFile(store.ServiceAccountKey())
	if err != nil {
		return nil, err
	}
	keys := parseSigningKeys(content)
	signer := slices.IndexFunc(keys, signingKey.isPrivate)
	if signer < 0 {
		return nil, fmt.Errorf("%s has no private key; restore it from a backup", store.ServiceAccountKey())
	}
	return &signingFile{file: store.ServiceAccountKey(), keys: moveToFront(keys, signer)}, nil
}

func (f *signingFile) path() string { return f.file }

func (f *signingFile) flags() string {
	return "--service-account-signing-key-file and that of --service-account-key-file"
}

func (f *signingFile) encode() (content []byte, err error) {
	for _, key := range f.keys {
		content = append(content, pem.EncodeToMemory(key.block)...)
	}
	return content, nil
}

func (f *signingFile) index(id string) int {
	return slices.IndexFunc(f.keys, func(key signingKey) bool { return key.id == id && key.isPrivate() })
}

func (f *signingFile) stageOf(id string) stage {
	switch i := f.index(id); {
	case i < 0:
		return absent
	case i > 0:
		return added
	default:
		return promoted
	}
}

// add keeps the algorithm, because programs outside the cluster may verify only that one.
func (f *signingFile) add() (id string, err error) {
	var key crypto.Signer
	switch current := f.keys[0].public.(type) {
	case *rsa.PublicKey:
		key, err = rsa.GenerateKey(rand.Reader, max(current.N.BitLen(), 2048))
	case *ecdsa.PublicKey:
		key, err = ecdsa.GenerateKey(current.Curve, rand.Reader)
	default:
		key, err = ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	}
	if err != nil {
		return "", err
	}
	text, err := keyutil.MarshalPrivateKeyToPEM(key)
	f.keys = append(f.keys, parseSigningKeys(text)...)
	return keyID(key.Public()), err
}

func (f *signingFile) promote(id string) {
	f.keys = moveToFront(f.keys, f.index(id))
	for i, key := range f.keys {
		if i > 0 && key.isPrivate() {
			der, _ := x509.MarshalPKIXPublicKey(key.public) // keyutil returns only keys that encode
			f.keys[i].block = &pem.Block{Type: keyutil.PublicKeyBlockType, Headers: map[string]string{retiredHeader: time.Now().UTC().Format(time.RFC3339)}, Bytes: der}
		}
	}
}

// lastRetired returns when a key was last retired, or zero if that is not recorded.
func (f *signingFile) lastRetired() (last time.Time) {
	for _, key := range f.keys {
		if retired, err := time.Parse(time.RFC3339, key.block.Headers[retiredHeader]); err == nil && retired.After(last) {
			last = retired
		}
	}
	return last
}

func idsOf(keys []signingKey) sets.Set[string] {
	ids := sets.New[string]()
	for _, key := range keys {
		ids.Insert(key.id)
	}
	return ids
}

func (f *signingFile) inForce(ctx context.Context, s *server) (bool, error) {
	trusted, err := s.trustedKeys(ctx)
	if err != nil || !trusted.IsSuperset(idsOf(f.keys)) || f.onlyTrusted != nil && !f.onlyTrusted.IsSuperset(trusted) {
		return false, err
	}
	signer, err := s.requestedTokenKey(ctx)
	return signer == f.keys[0].id, err
}
