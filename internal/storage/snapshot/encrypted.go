package snapshot

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"io"

	"github.com/master/master/internal/files/agefile"
)

// EncryptedExtension ends the names that master gives to encrypted snapshots.
const EncryptedExtension = ".age"

// lockedError is the error for an encrypted snapshot that none of the identities opens.
type lockedError struct {
	path        string
	hadIdentity bool
	// summary is the zero Manifest for a file that another program has encrypted.
	summary Manifest
}

func (e *lockedError) Error() string {
	if e.hadIdentity {
		return fmt.Sprintf("%s is not encrypted to that identity; name the private key of one of its recipients with --identity", e.path)
	}
	return fmt.Sprintf("%s is encrypted; name the private key of one of its recipients with --identity FILE", e.path)
}

// summary returns the part of a manifest that an encrypted snapshot shows to anybody. It is
// what listing and pruning need, because the host has no key to the snapshot.
func (m Manifest) summary() Manifest {
	return Manifest{
		Format: m.Format, Created: m.Created, Reason: m.Reason, KubernetesVersion: m.KubernetesVersion,
		Cluster: m.Cluster, Member: m.Member, Origin: m.Origin,
	}
}

// encrypting calls write with a writer that encrypts to out, or with out if there are no
// recipients. It returns what opens the result.
func encrypting(out io.Writer, recipients agefile.Recipients, manifest Manifest, write func(io.Writer) error) (agefile.Identities, error) {
	if len(recipients) == 0 {
		return nil, write(out)
	}
	label, err := json.Marshal(manifest.summary())
	if err != nil {
		return nil, err
	}
	encrypted, key, err := agefile.Encrypt(out, recipients, label)
	if err != nil {
		return nil, err
	}
	if err := write(encrypted); err != nil {
		return nil, err
	}
	return key, encrypted.Close()
}

// decrypted returns the archive in a file, whether or not the file is encrypted.
func (r *archiveReader) decrypted(file io.Reader, identities agefile.Identities) (io.Reader, error) {
	in := bufio.NewReader(file)
	if !agefile.IsEncrypted(in) {
		return in, nil
	}
	content, label, err := agefile.Decrypt(in, identities)
	if errors.Is(err, agefile.ErrNoMatch) {
		locked := &lockedError{path: r.path, hadIdentity: len(identities) > 0}
		if json.Unmarshal(label, &locked.summary) != nil {
			locked.summary = Manifest{}
		}
		return nil, locked
	} else if err != nil {
		return nil, r.damaged(err)
	}
	return content, nil
}
