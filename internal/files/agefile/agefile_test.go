package agefile

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"filippo.io/age"
	"golang.org/x/text/encoding/unicode"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func TestWhoCanReadWhat(t *testing.T) {
	first, second, stranger := must(age.GenerateX25519Identity()), must(age.GenerateX25519Identity()), must(age.GenerateX25519Identity())
	hybrid := must(age.GenerateHybridIdentity())
	for _, c := range []struct {
		keys  []string
		owner age.Identity
	}{
		{[]string{first.Recipient().String(), " " + second.Recipient().String() + "\n"}, second},
		{[]string{hybrid.Recipient().String(), must(age.GenerateHybridIdentity()).Recipient().String()}, hybrid},
	} {
		var file bytes.Buffer
		out, own, err := Encrypt(&file, must(ParseRecipients(c.keys)), []byte("label"))
		if err != nil {
			t.Fatal(err)
		}
		text := strings.Repeat("content", 300_000)
		must(io.WriteString(out, text))
		if err := out.Close(); err != nil || bytes.Contains(file.Bytes(), []byte("content")) {
			t.Fatalf("the file is not encrypted: %v", err)
		}
		for name, reader := range map[string]struct {
			identities Identities
			want       error
		}{"writer": {own, nil}, "owner": {Identities{stranger, c.owner}, nil}, "stranger": {Identities{stranger}, ErrNoMatch}, "nobody": {nil, ErrNoMatch}} {
			content, label, err := Decrypt(bufio.NewReader(bytes.NewReader(file.Bytes())), reader.identities)
			if !errors.Is(err, reader.want) || string(label) != "label" || err == nil && string(must(io.ReadAll(content))) != text {
				t.Errorf("the %s gets the label %q, and %v", name, label, err)
			}
		}
	}
}

func TestBadRecipientsAreNotQuoted(t *testing.T) {
	identity := must(age.GenerateX25519Identity())
	public := identity.Recipient().String()
	for want, keys := range map[string][]string{
		"recipient 2 is a private key": {public, identity.String()},
		"SSH keys":                     {"ssh-ed25519 AAAAC3NzaC1lZDI1NTE5"},
		"recipient 1 is not":           {public[:len(public)-1]},
		"recipient 2 is not":           {public, ""},
		"not one":                      {public + "\n" + public},
		"post-quantum":                 {public, must(age.GenerateHybridIdentity()).Recipient().String()},
		"the limit":                    slices.Repeat([]string{public}, MaxRecipients+1),
	} {
		if _, err := ParseRecipients(keys); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), identity.String()) {
			t.Errorf("%v, want %q", err, want)
		}
	}
}

func TestIdentityFiles(t *testing.T) {
	key := must(age.GenerateX25519Identity()).String()
	clean := "# created: today\n" + key + "\n"
	for name, c := range map[string]struct{ text, want string }{
		"clean":        {clean, ""},
		"BOM and CRLF": {"\uFEFF" + strings.ReplaceAll(clean, "\n", "\r\n"), ""},
		"UTF-16":       {must(unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(clean)), ""},
		"indented":     {"  " + key + " \t", ""},
		"empty":        {"", "not an age identity"},
		"cut":          {key[1:], "not an age identity"},
		"encrypted":    {intro + "v1\n-> scrypt", "age --decrypt"},
	} {
		path := filepath.Join(t.TempDir(), "identity")
		if err := os.WriteFile(path, []byte(c.text), 0o600); err != nil {
			t.Fatal(err)
		}
		identities, err := ReadIdentities([]string{path})
		if c.want == "" && len(identities) != 1 || c.want != "" && (err == nil || !strings.Contains(err.Error(), c.want) || strings.Contains(err.Error(), key[20:])) {
			t.Errorf("%s: %v", name, err)
		}
	}
}
