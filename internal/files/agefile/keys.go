package agefile

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"strings"

	"filippo.io/age"

	"github.com/master/master/internal/files/userfile"
)

// MaxRecipients keeps a file's header far below maxHeader.
const MaxRecipients = 100

// Recipients are the public keys to which a file is encrypted.
type Recipients []age.Recipient

// Identities are the private keys with which a file is opened.
type Identities []age.Identity

// ParseRecipients parses public keys as age-keygen prints them. Its errors do not quote
// a key, which may be a private one given by mistake.
func ParseRecipients(keys []string) (Recipients, error) {
	if len(keys) > MaxRecipients {
		return nil, fmt.Errorf("there are %d recipients, and the limit is %d", len(keys), MaxRecipients)
	}
	var recipients Recipients
	for i, key := range keys {
		key = strings.TrimSpace(key)
		parsed, err := age.ParseRecipients(strings.NewReader(key))
		switch {
		case strings.Contains(strings.ToUpper(key), "AGE-SECRET-KEY-"):
			return nil, fmt.Errorf("recipient %d is a private key; keep that away from this host, and give the public key that `age-keygen -y` prints", i+1)
		case err != nil || len(parsed) != 1:
			return nil, fmt.Errorf("recipient %d is not one age public key, which begins with age1, as `age-keygen -y` prints it; SSH keys and plugins do not work", i+1)
		}
		recipients = append(recipients, parsed[0])
	}
	if len(recipients) == 0 {
		return nil, nil
	}
	// age refuses some keys, and some combinations of keys, only when it encrypts.
	_, err := age.Encrypt(io.Discard, recipients...)
	return recipients, err
}

// ReadIdentities reads files that age-keygen has written. Its errors do not quote them.
func ReadIdentities(paths []string) (Identities, error) {
	var identities Identities
	for _, path := range paths {
		text, err := userfile.ReadText(path)
		if err != nil {
			return nil, err
		}
		parsed, err := parseIdentities(text)
		if err != nil {
			return nil, fmt.Errorf("%s %w", path, err)
		}
		identities = append(identities, parsed...)
	}
	return identities, nil
}

func parseIdentities(text []byte) (Identities, error) {
	if hasHeader(text) {
		return nil, errors.New("is itself encrypted; pass it as <(age --decrypt FILE)")
	}
	lines := bytes.FieldsFunc(text, func(r rune) bool { return r == '\n' || r == '\r' })
	for i, line := range lines {
		lines[i] = bytes.TrimSpace(line)
	}
	identities, err := age.ParseIdentities(bytes.NewReader(bytes.Join(lines, []byte("\n"))))
	if err != nil {
		return nil, errors.New("is not an age identity file; name the file that age-keygen wrote, whose key begins with AGE-SECRET-KEY-")
	}
	return identities, nil
}
