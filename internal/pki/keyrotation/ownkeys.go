package keyrotation

import (
	"fmt"
	"os"

	"github.com/master/master/pkg/config"
)

// checkOwnsKey fails unless the key in use is the one in pki/, and that one is sound.
func (s *session) checkOwnsKey(kind Kind) error {
	var file string
	var given config.Args
	switch kind {
	case Encryption:
		file, given = s.store.EncryptionConfig(), s.APIServerArgs.Only("encryption-provider-config")
	case ServiceAccount:
		file = s.store.ServiceAccountKey()
		given = append(s.APIServerArgs.Only("service-account-signing-key-file", "service-account-signing-endpoint"),
			s.ControllersArgs.Only("service-account-private-key-file")...)
	default:
		return fmt.Errorf("there is no key %q", kind)
	}
	for _, arg := range given {
		if arg.Value != file {
			return fmt.Errorf("%s: master rotates only %s, which is not in use because of %s; "+
				"rotate your own key by hand, or hand it over as docs/keys.md describes under \"Keys of your own\"", arg.Origin, file, arg)
		}
	}
	if target, notLink := os.Readlink(file); notLink == nil {
		return fmt.Errorf("%s is a link, which a rotation would replace; copy %s in its place first, or rotate the key by hand", file, target)
	}
	return s.store.CheckRoots()
}
