package namespacesecurity

import (
	"context"
	"fmt"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	coreclient "k8s.io/client-go/kubernetes/typed/core/v1"
)

const (
	markName = "master-namespace-security"
	markKey  = "usedBelow"
)

// mark is the UID below which blocks have been handed out, kept in a ConfigMap.
//
// The mark is raised before a block is used, and each term waits for reuseAfter
// before it uses a free block below the mark. This covers what a list of
// namespaces cannot show: a namespace that was deleted between terms, and a write
// of the previous term that is still in flight.
type mark struct {
	configMaps coreclient.ConfigMapInterface
	// stored is nil until the ConfigMap exists.
	stored *corev1.ConfigMap
	uid    int64
}

func readMark(ctx context.Context, configMaps coreclient.ConfigMapInterface) (*mark, error) {
	stored, err := configMaps.Get(ctx, markName, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		// The first raise creates it, so that a start needs no write that admission can refuse.
		return &mark{configMaps: configMaps}, nil
	}
	if err != nil {
		return nil, err
	}
	uid, err := strconv.ParseInt(stored.Data[markKey], 10, 64)
	if err != nil {
		return nil, fmt.Errorf("the ConfigMap %s/%s has no number under %s; delete it", stored.Namespace, markName, markKey)
	}
	return &mark{configMaps, stored, uid}, nil
}

// isStale reports whether raise failed because the mark has changed since it was read.
func isStale(err error) bool {
	return apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err) || apierrors.IsNotFound(err)
}

// raise fails if anyone else has changed the mark since it was read.
func (m *mark) raise(ctx context.Context, uid int64) error {
	if uid <= m.uid {
		return nil
	}
	raised, err := m.write(ctx, strconv.FormatInt(uid, 10))
	if err != nil {
		return fmt.Errorf("recording the blocks in use: %w", err)
	}
	m.stored, m.uid = raised, uid
	return nil
}

func (m *mark) write(ctx context.Context, uid string) (*corev1.ConfigMap, error) {
	if m.stored == nil {
		first := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: markName}, Data: map[string]string{markKey: uid}}
		return m.configMaps.Create(ctx, first, metav1.CreateOptions{})
	}
	raised := m.stored.DeepCopy()
	raised.Data[markKey] = uid
	return m.configMaps.Update(ctx, raised, metav1.UpdateOptions{})
}
