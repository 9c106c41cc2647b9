package pki

import (
	"crypto/rand"
	"encoding/base64"
	"errors"
	"os"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	apiserverv1 "k8s.io/apiserver/pkg/apis/apiserver/v1"
	"sigs.k8s.io/yaml"
)

const secretboxKeySize = 32

// EncryptionConfig is the file that holds the key of Secrets at rest.
func (s Store) EncryptionConfig() string { return s.path("encryption.yaml") }

// NewEncryptionKey returns a random key, of a size that each of upstream's ciphers accepts.
func NewEncryptionKey(name string) apiserverv1.Key {
	secret := make([]byte, secretboxKeySize)
	rand.Read(secret)
	return apiserverv1.Key{Name: name, Secret: base64.StdEncoding.EncodeToString(secret)}
}

// newEncryptionConfig chooses secretbox: unlike aescbc it is authenticated, and
// unlike aesgcm its key need not be replaced after a number of writes.
func newEncryptionConfig() ([]byte, error) {
	return yaml.Marshal(apiserverv1.EncryptionConfiguration{
		TypeMeta: metav1.TypeMeta{APIVersion: "apiserver.config.k8s.io/v1", Kind: "EncryptionConfiguration"},
		Resources: []apiserverv1.ResourceConfiguration{{
			Resources: []string{"secrets"},
			Providers: []apiserverv1.ProviderConfiguration{
				{Secretbox: &apiserverv1.SecretboxConfiguration{Keys: []apiserverv1.Key{NewEncryptionKey("key1")}}},
				// The identity provider reads Secrets that an external etcd already held in plain text.
				{Identity: &apiserverv1.IdentityConfiguration{}},
			},
		}},
	})
}

// ReadEncryptionConfig returns that file, parsed and as it is stored.
func (s Store) ReadEncryptionConfig() (config apiserverv1.EncryptionConfiguration, content []byte, err error) {
	if content, err = os.ReadFile(s.EncryptionConfig()); err != nil {
		return config, nil, unusable(s.EncryptionConfig(), err)
	}
	// The parser's own error could quote the key.
	if yaml.UnmarshalStrict(content, &config) != nil || len(config.Resources) == 0 || slices.ContainsFunc(config.Resources, isDamaged) {
		return config, nil, unusable(s.EncryptionConfig(), errors.New("it is not a whole EncryptionConfiguration"))
	}
	return config, content, nil
}

func isDamaged(resource apiserverv1.ResourceConfiguration) bool {
	return len(resource.Providers) == 0 || len(resource.Resources) == 0 ||
		slices.ContainsFunc(resource.Providers, func(provider apiserverv1.ProviderConfiguration) bool {
			return provider.Secretbox != nil && !validSecretboxKeys(provider.Secretbox.Keys)
		})
}

// encryptionKeys returns the secrets, and the names of the KMS plugins, that the file lists.
func (s Store) encryptionKeys() (keys []string, err error) {
	config, _, err := s.ReadEncryptionConfig()
	if err != nil {
		return nil, err
	}
	for _, resource := range config.Resources {
		for _, provider := range resource.Providers {
			for _, key := range keysOf(provider) {
				keys = append(keys, key.Secret)
			}
		}
	}
	return keys, nil
}

func keysOf(provider apiserverv1.ProviderConfiguration) []apiserverv1.Key {
	switch {
	case provider.Secretbox != nil:
		return provider.Secretbox.Keys
	case provider.AESGCM != nil:
		return provider.AESGCM.Keys
	case provider.AESCBC != nil:
		return provider.AESCBC.Keys
	case provider.KMS != nil:
		return []apiserverv1.Key{{Secret: provider.KMS.Name}}
	default:
		return nil
	}
}

func validSecretboxKeys(keys []apiserverv1.Key) bool {
	for _, key := range keys {
		if raw, err := base64.StdEncoding.DecodeString(key.Secret); err != nil || len(raw) != secretboxKeySize {
			return false
		}
	}
	return len(keys) > 0
}
