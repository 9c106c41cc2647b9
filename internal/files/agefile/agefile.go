// Package agefile writes and reads files in the age format, with a label that can be read
// without a key. The label is one more stanza in the header, which other programs skip.
package agefile

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"slices"

	"filippo.io/age"
	"filippo.io/age/armor"
)

const (
	labelType = "master-label"
	intro     = "age-encryption.org/"
	// maxHeader bounds what is read of a file before anything has authenticated it.
	maxHeader = 1 << 20
)

// ErrNoMatch is the error of Decrypt when none of the identities opens the file.
var ErrNoMatch = errors.New("no identity matches")

// Encrypt returns a writer that encrypts to out, which the caller must close. It also
// returns an identity that opens this one file, so that the writer can read it back.
func Encrypt(out io.Writer, recipients Recipients, label []byte) (io.WriteCloser, Identities, error) {
	first := &labelling{Recipient: recipients[0], label: label}
	encrypted, err := age.Encrypt(out, slices.Concat(Recipients{first}, recipients[1:])...)
	return encrypted, Identities{age.NewInjectedFileKeyIdentity(first.fileKey)}, err
}

// labelling is a recipient that adds the label to its stanzas, and keeps the file's key.
type labelling struct {
	age.Recipient
	label, fileKey []byte
}

// WrapWithLabels passes on age's own labels, which say what recipients may be combined.
func (l *labelling) WrapWithLabels(fileKey []byte) (stanzas []*age.Stanza, labels []string, err error) {
	l.fileKey = bytes.Clone(fileKey)
	if recipient, ok := l.Recipient.(age.RecipientWithLabels); ok {
		stanzas, labels, err = recipient.WrapWithLabels(fileKey)
	} else {
		stanzas, err = l.Wrap(fileKey)
	}
	return append(stanzas, &age.Stanza{Type: labelType, Body: l.label}), labels, err
}

// IsEncrypted reports whether in begins as an age file does. It consumes nothing.
func IsEncrypted(in *bufio.Reader) bool {
	start, _ := in.Peek(len(armor.Header)) // a shorter file is judged by what it has
	return hasHeader(start)
}

func hasHeader(start []byte) bool {
	return bytes.HasPrefix(start, []byte(intro)) || bytes.HasPrefix(start, []byte(armor.Header))
}

// Decrypt returns the content of an age file, which is authenticated as it is read. It also
// returns the label, if the file has one, even beside ErrNoMatch. In that case nothing has
// authenticated the label.
func Decrypt(in *bufio.Reader, identities Identities) (content io.Reader, label []byte, err error) {
	var binary io.Reader = in
	if start, _ := in.Peek(len(armor.Header)); string(start) == armor.Header {
		binary = armor.NewReader(in)
	}
	var header bytes.Buffer
	reader := &labelReader{}
	// Without a key this call always fails, once it has shown the header to the reader.
	if _, err := age.Decrypt(io.TeeReader(io.LimitReader(binary, maxHeader), &header), reader); !reader.called {
		return nil, nil, err
	}
	if len(identities) == 0 {
		return nil, reader.label, ErrNoMatch
	}
	content, err = age.Decrypt(io.MultiReader(&header, binary), identities...)
	if _, unmatched := errors.AsType[*age.NoIdentityMatchError](err); unmatched {
		err = ErrNoMatch
	}
	return content, reader.label, err
}

// labelReader is an identity that opens nothing, and notes the label.
type labelReader struct {
	called bool
	label  []byte
}

func (r *labelReader) Unwrap(stanzas []*age.Stanza) ([]byte, error) {
	r.called = true
	if i := slices.IndexFunc(stanzas, func(stanza *age.Stanza) bool { return stanza.Type == labelType }); i >= 0 {
		r.label = stanzas[i].Body
	}
	return nil, age.ErrIncorrectIdentity
}
