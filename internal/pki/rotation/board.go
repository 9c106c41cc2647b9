package rotation

import (
	"context"
	"crypto/aes"
	"crypto/cipher"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/master/master/internal/pki"
)

// boardName is the Secret in kube-system through which masters agree. A single master never writes it.
const boardName = "master-ca-rotation"

// board is that Secret's data. It has an announcement under each authority's name, and each
// master's report under that name and a suffix.
type board map[string][]byte

// announcement is a record on its way to the other masters.
type announcement struct {
	Generation int `json:"generation"`
	// Order has the masters in the order in which they apply it, so that no two restart together.
	Order []string `json:"order"`
	// Sealed is the record. The holder of a leaked certificate can read Secrets, and must
	// neither learn the new CA's key nor announce a CA of their own.
	Sealed []byte `json:"sealed"`
}

// report says that a master has applied a record, and what it knows that the others may not.
type report struct {
	Names      []string `json:"names"`
	Generation int      `json:"generation"`
	// Units are the peers that only this master knows.
	Units []string `json:"units,omitempty"`
	// Obstacles keep the rotation from going on.
	Obstacles []string `json:"obstacles,omitempty"`
	// Dependents are the units that need the CA which does not sign in this phase.
	Dependents []string `json:"dependents,omitempty"`
	// Copies tell the operator which files to copy to units.
	Copies []string `json:"copies,omitempty"`
	// Kubelets call with a certificate from the new CA.
	Kubelets []string `json:"kubelets,omitempty"`
}

func (b board) announcement(authority pki.Authority) (entry announcement, found bool) {
	found = json.Unmarshal(b[string(authority)], &entry) == nil
	return entry, found
}

// reports returns those about one generation.
func (b board) reports(authority pki.Authority, generation int) (reports []report) {
	for _, key := range slices.Sorted(maps.Keys(b)) {
		var r report
		if strings.HasPrefix(key, string(authority)+".") && json.Unmarshal(b[key], &r) == nil && r.Generation == generation && len(r.Names) > 0 {
			reports = append(reports, r)
		}
	}
	return reports
}

func hasReported(reports []report, name string) bool {
	return slices.ContainsFunc(reports, func(r report) bool { return slices.Contains(r.Names, name) })
}

// unconfirmed returns those of this master's peers, and of the others', that have made no report.
func unconfirmed(peers Peers, reports []report) []string {
	names := slices.Clone(peers.Names)
	for _, r := range reports {
		names = append(names, r.Units...)
	}
	slices.Sort(names)
	return slices.DeleteFunc(slices.Compact(names), func(name string) bool { return hasReported(reports, name) })
}

func (r *Rotator) readBoard(ctx context.Context) (b board, err error) {
	err = retry(ctx, func(ctx context.Context) error {
		secret, err := r.Client.CoreV1().Secrets(metav1.NamespaceSystem).Get(ctx, boardName, metav1.GetOptions{})
		if err == nil {
			b = secret.Data
		} else if apierrors.IsNotFound(err) {
			return nil
		}
		return err
	})
	return b, err
}

// editBoard changes the Secret, and starts again if another master has changed it meanwhile.
func (r *Rotator) editBoard(ctx context.Context, edit func(board) error) error {
	secrets := r.Client.CoreV1().Secrets(metav1.NamespaceSystem)
	return retry(ctx, func(ctx context.Context) error {
		secret, err := secrets.Get(ctx, boardName, metav1.GetOptions{})
		missing := apierrors.IsNotFound(err)
		if missing {
			secret = &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: boardName}}
		} else if err != nil {
			return err
		}
		edited := board{}
		maps.Copy(edited, secret.Data)
		if err := edit(edited); err != nil || maps.EqualFunc(edited, secret.Data, slices.Equal) {
			return err
		}
		if secret.Data = edited; missing {
			_, err = secrets.Create(ctx, secret, metav1.CreateOptions{})
		} else {
			_, err = secrets.Update(ctx, secret, metav1.UpdateOptions{})
		}
		return err
	})
}

// announce replaces an earlier announcement, or with force any.
func (r *Rotator) announce(ctx context.Context, authority pki.Authority, record pki.Rotation, order []string, force bool) error {
	sealed, err := seal(authority, record)
	if err != nil {
		return err
	}
	encoded, err := json.Marshal(announcement{Generation: record.Generation, Order: order, Sealed: sealed})
	if err != nil {
		return err
	}
	return r.editBoard(ctx, func(b board) error {
		// The announcement is this very one if only the answer to an earlier try was lost.
		entry, _ := b.announcement(authority)
		if slices.Equal(entry.Sealed, sealed) {
			return nil
		} else if entry.Generation >= record.Generation && !force {
			return errSuperseded
		}
		maps.DeleteFunc(b, func(key string, _ []byte) bool { return strings.HasPrefix(key, string(authority)+".") })
		b[string(authority)] = encoded
		return nil
	})
}

func (r *Rotator) writeReport(ctx context.Context, authority pki.Authority, own report) error {
	encoded, err := json.Marshal(own)
	if err != nil {
		return err
	}
	digest := sha256.Sum256([]byte(own.Names[0]))
	return r.editBoard(ctx, func(b board) error {
		b[fmt.Sprintf("%s.%x", authority, digest[:8])] = encoded
		return nil
	})
}

// newerRecord returns the announced record if this master has yet to apply it, and otherwise nil.
func (r *Rotator) newerRecord(b board, authority pki.Authority, current pki.Rotation) (*pki.Rotation, error) {
	entry, found := b.announcement(authority)
	if !found || entry.Generation < current.Generation {
		return nil, nil
	}
	// The first key opens the later phases of the same rotation, and the second the next rotation.
	fresh, err := r.Store.SealingKey(authority)
	if err != nil {
		return nil, err
	}
	for _, key := range [][]byte{current.SealingKey, fresh} {
		record, err := open(authority, entry.Sealed, key)
		if err != nil || record.Generation != entry.Generation {
			continue
		}
		// Two records share a generation only if one was forced while the API server was down.
		if record.Generation == current.Generation && record.Phase == current.Phase {
			return nil, nil
		}
		// A dropped CA's key may have leaked, so what derives from it changes nothing.
		if current.Phase != pki.Finished || slices.Equal(key, fresh) {
			return &record, nil
		}
	}
	return nil, fmt.Errorf("the Secret %s/%s announces a rotation of a %s CA that this master does not have; if it has missed a rotation, "+
		"stop it and copy pki/%s.* from another master, and otherwise delete that Secret", metav1.NamespaceSystem, boardName, authority.Name(), authority)
}

func newAEAD(key []byte) (cipher.AEAD, error) {
	block, err := aes.NewCipher(key)
	if err != nil {
		return nil, err
	}
	return cipher.NewGCMWithRandomNonce(block)
}

func seal(authority pki.Authority, record pki.Rotation) ([]byte, error) {
	aead, err := newAEAD(record.SealingKey)
	if err != nil {
		return nil, err
	}
	plain, err := json.Marshal(record)
	return aead.Seal(nil, nil, plain, []byte(authority)), err
}

func open(authority pki.Authority, sealed, key []byte) (record pki.Rotation, err error) {
	aead, err := newAEAD(key)
	if err != nil {
		return record, err
	}
	plain, err := aead.Open(nil, nil, sealed, []byte(authority))
	if err == nil {
		err = json.Unmarshal(plain, &record)
	}
	return record, err
}
