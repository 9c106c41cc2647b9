package keyrotation

import (
	"bytes"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"
	apiserverv1 "k8s.io/apiserver/pkg/apis/apiserver/v1"
	"sigs.k8s.io/yaml"

	"github.com/master/master/internal/pki"
)

// configInfoMetric has the hash of the file that an API server has loaded.
const configInfoMetric = "apiserver_encryption_config_controller_last_config_info{"

// encryptionFile is pki/encryption.yaml. A rotation changes each of its entries that
// encrypts, and keeps that entry's cipher.
type encryptionFile struct {
	file   string
	config apiserverv1.EncryptionConfiguration
	// hash is that of the file as it was read, in the form of configInfoMetric.
	hash string
}

func readEncryptionFile(store pki.Store) (*encryptionFile, error) {
	config, content, err := store.ReadEncryptionConfig()
	if err != nil {
		return nil, err
	}
	f := &encryptionFile{file: store.EncryptionConfig(), config: config, hash: fmt.Sprintf("sha256:%x", sha256.Sum256(content))}
	for _, entry := range config.Resources {
		if i := slices.IndexFunc(entry.Providers, func(provider apiserverv1.ProviderConfiguration) bool { return provider.KMS != nil }); i >= 0 {
			return nil, fmt.Errorf("%s uses the KMS plugin %s, whose key master cannot replace; rotate the key in the KMS, "+
				"and then run `master kubectl get secrets -A -o json | master kubectl replace -f -`", f.file, entry.Providers[i].KMS.Name)
		}
	}
	if len(f.writingKeys()) == 0 {
		return nil, fmt.Errorf("%s encrypts nothing, because identity is the first provider; put a provider with a key first", f.file)
	}
	return f, nil
}

func (f *encryptionFile) path() string { return f.file }

func (f *encryptionFile) flags() string { return "--encryption-provider-config" }

func (f *encryptionFile) encode() ([]byte, error) { return yaml.Marshal(f.config) }

// cipherOf returns the name of a provider's cipher and its keys, or nil if it has none.
func cipherOf(provider apiserverv1.ProviderConfiguration) (string, *[]apiserverv1.Key) {
	switch {
	case provider.Secretbox != nil:
		return "secretbox", &provider.Secretbox.Keys
	case provider.AESGCM != nil:
		return "aesgcm", &provider.AESGCM.Keys
	case provider.AESCBC != nil:
		return "aescbc", &provider.AESCBC.Keys
	default:
		return "", nil
	}
}

func hasKeys(provider apiserverv1.ProviderConfiguration) bool {
	_, keys := cipherOf(provider)
	return keys != nil
}

// writingKeys returns the keys of the first provider of each entry that encrypts.
func (f *encryptionFile) writingKeys() (lists []*[]apiserverv1.Key) {
	for _, entry := range f.config.Resources {
		if _, keys := cipherOf(entry.Providers[0]); keys != nil {
			lists = append(lists, keys)
		}
	}
	return lists
}

func named(name string) func(apiserverv1.Key) bool {
	return func(key apiserverv1.Key) bool { return key.Name == name }
}

func (f *encryptionFile) stageOf(name string) stage {
	reached := alone
	for _, entry := range f.config.Resources {
		_, keys := cipherOf(entry.Providers[0])
		if keys == nil {
			continue
		}
		switch i := slices.IndexFunc(*keys, named(name)); {
		case i < 0:
			return absent
		case i > 0:
			reached = min(reached, added)
		case len(*keys) > 1 || slices.ContainsFunc(entry.Providers[1:], hasKeys):
			reached = min(reached, promoted)
		}
	}
	return reached
}

func (f *encryptionFile) add() (string, error) {
	// The random part keeps two masters from giving one name to different keys.
	name := fmt.Sprintf("key-%s-%s", time.Now().UTC().Format("20060102"), strings.ToLower(rand.Text()[:6]))
	for _, keys := range f.writingKeys() {
		*keys = append(*keys, pki.NewEncryptionKey(name))
	}
	return name, nil
}

func (f *encryptionFile) promote(name string) {
	for _, keys := range f.writingKeys() {
		*keys = moveToFront(*keys, slices.IndexFunc(*keys, named(name)))
	}
}

func moveToFront[T any](list []T, i int) []T { return slices.Concat(list[i:i+1], list[:i], list[i+1:]) }

// dropOldKeys leaves each entry that encrypts with only the key that it writes with.
func (f *encryptionFile) dropOldKeys() {
	for i, entry := range f.config.Resources {
		if _, keys := cipherOf(entry.Providers[0]); keys != nil {
			*keys = (*keys)[:1]
			f.config.Resources[i].Providers = slices.Concat(entry.Providers[:1], slices.DeleteFunc(entry.Providers[1:], hasKeys))
		}
	}
}

// prefixOf returns what begins each stored value that a key has encrypted.
func prefixOf(cipher string, key apiserverv1.Key) string {
	return encryptedPrefix + cipher + ":v1:" + key.Name + ":"
}

// prefixes returns those of all keys, and those of the keys that encrypt new values.
func (f *encryptionFile) prefixes() (reading, writing sets.Set[string]) {
	reading, writing = sets.New[string](), sets.New[string]()
	for _, entry := range f.config.Resources {
		for i, provider := range entry.Providers {
			cipher, keys := cipherOf(provider)
			for j := 0; keys != nil && j < len(*keys); j++ {
				if reading.Insert(prefixOf(cipher, (*keys)[j])); i == 0 && j == 0 {
					writing.Insert(prefixOf(cipher, (*keys)[j]))
				}
			}
		}
	}
	return reading, writing
}

// providersOf returns the providers that apply to a resource. The first entry that names it counts.
func (f *encryptionFile) providersOf(resource schema.GroupResource) []apiserverv1.ProviderConfiguration {
	for _, entry := range f.config.Resources {
		for _, name := range entry.Resources {
			pattern := schema.ParseGroupResource(name)
			if pattern == resource || pattern.Resource == "*" && (pattern.Group == "*" || pattern.Group == resource.Group) {
				return entry.Providers
			}
		}
	}
	return nil
}

func (f *encryptionFile) inForce(ctx context.Context, s *server) (bool, error) {
	page, err := s.client.Discovery().RESTClient().Get().AbsPath("/metrics").SetHeader("Accept", "text/plain").DoRaw(ctx)
	if err != nil {
		return false, err
	}
	for line := range bytes.Lines(page) {
		if bytes.HasPrefix(line, []byte(configInfoMetric)) {
			return bytes.Contains(line, fmt.Appendf(nil, "hash=%q", f.hash)), nil
		}
	}
	return false, errors.New("its metrics name no encryption configuration, so it has none, has that metric disabled, or is too old")
}
