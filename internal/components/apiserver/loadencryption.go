package apiserver

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"regexp"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/apimachinery/pkg/util/validation/field"
	serverapi "k8s.io/apiserver/pkg/apis/apiserver"
	"k8s.io/apiserver/pkg/apis/apiserver/install"
	"k8s.io/apiserver/pkg/apis/apiserver/validation"
	"k8s.io/apiserver/pkg/features"
	"k8s.io/apiserver/pkg/server/options/encryptionconfig"
	utilfeature "k8s.io/apiserver/pkg/util/feature"

	"github.com/master/master/internal/files/userfile"
)

// loadEncryption loads an EncryptionConfiguration. Its errors never quote a key, as some
// of upstream's do.
func loadEncryption(ctx context.Context, path string, reload bool) error {
	if path == "" {
		return nil
	}
	data, err := userfile.ReadInput(path)
	if err != nil {
		return err
	}
	scheme := runtime.NewScheme()
	install.Install(scheme)
	decoded, kind, err := serializer.NewCodecFactory(scheme, serializer.EnableStrict).UniversalDecoder().Decode(data, nil, nil)
	if err != nil {
		return withoutKeys(err, data)
	}
	file, ok := decoded.(*serverapi.EncryptionConfiguration)
	if !ok {
		return fmt.Errorf("the file's kind is %s; want EncryptionConfiguration", kind.Kind)
	}
	if mistakes := validation.ValidateEncryptionConfiguration(file, reload); len(mistakes) > 0 {
		for _, mistake := range mistakes {
			if _, isProvider := mistake.BadValue.(serverapi.ProviderConfiguration); isProvider {
				mistake.BadValue = field.OmitValueType{}
			}
		}
		return mistakes.ToAggregate()
	}

	usesKMS := false
	for _, resource := range file.Resources {
		for _, provider := range resource.Providers {
			if provider.KMS == nil {
				continue
			}
			usesKMS = true
			if provider.KMS.APIVersion == "v1" && !utilfeature.DefaultFeatureGate.Enabled(features.KMSv1) {
				return fmt.Errorf("the KMS provider %s needs apiVersion: v2, or the feature gate KMSv1", provider.KMS.Name)
			}
		}
	}
	if usesKMS {
		return nil // the loader would dial the plugins
	}
	return errorOf(encryptionconfig.LoadEncryptionConfig(ctx, path, reload, ""))
}

// encodedKey matches base64 that is as long as the shortest key, of 16 bytes.
var encodedKey = regexp.MustCompile(`[A-Za-z0-9+/=]{24,}`)

// withoutKeys removes from err whatever it quotes of the file that could be a key.
func withoutKeys(err error, file []byte) error {
	return errors.New(encodedKey.ReplaceAllStringFunc(err.Error(), func(word string) string {
		if bytes.Contains(file, []byte(word)) {
			return "REDACTED"
		}
		return word
	}))
}
