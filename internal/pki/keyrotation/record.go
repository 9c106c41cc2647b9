package keyrotation

import (
	"context"
	"encoding/json"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/util/retry"

	"github.com/master/master/internal/migration/units"
)

// The ConfigMap in kube-system that has an entry for each of several masters, one for each
// rotation that is under way, and the time when the last one of the tokens' key finished.
// It holds no key.
const (
	recordName   = "master-keys"
	masterPrefix = "master."
	newKeyPrefix = "rotating-to."
	signingEnded = "rotated-at." + string(ServiceAccount)
)

// Master is what a master tells the others about the copies of the keys that it knows of.
type Master struct {
	// ID is the name of its etcd member or, with an external datastore, the ID of its data directory.
	ID      string `json:"id"`
	Host    string `json:"host"`
	DataDir string `json:"dataDir"`
	// URL is that of its API server, and is empty if that runs in a unit.
	URL string `json:"url,omitempty"`
	// Controllers names its components that run upstream's controllers, one of which signs tokens.
	Controllers []string   `json:"controllers,omitempty"`
	Units       units.List `json:"units,omitempty"`
}

func (m Master) String() string { return fmt.Sprintf("the master in %s on %s", m.DataDir, m.Host) }

// Announce records a master in the cluster, so that a rotation on another master includes
// it, even while it is down.
func Announce(ctx context.Context, client kubernetes.Interface, self Master) error {
	text, err := json.Marshal(self)
	if err != nil {
		return err
	}
	return setEntry(ctx, client, masterPrefix+self.ID, string(text))
}

func readRecord(ctx context.Context, client kubernetes.Interface) (map[string]string, error) {
	record, err := client.CoreV1().ConfigMaps(metav1.NamespaceSystem).Get(ctx, recordName, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return nil, nil
	} else if err != nil {
		return nil, fmt.Errorf("the API server does not answer (%w); see `master status`", err)
	}
	return record.Data, nil
}

// setEntry changes one entry of the record, or removes it if the value is empty.
func setEntry(ctx context.Context, client kubernetes.Interface, key, value string) error {
	configMaps := client.CoreV1().ConfigMaps(metav1.NamespaceSystem)
	raced := func(err error) bool { return apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err) }
	err := retry.OnError(retry.DefaultRetry, raced, func() error {
		record, err := configMaps.Get(ctx, recordName, metav1.GetOptions{})
		if apierrors.IsNotFound(err) {
			record, err = configMaps.Create(ctx, &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: recordName}}, metav1.CreateOptions{})
		}
		if err != nil || record.Data[key] == value {
			return err
		}
		if record.Data == nil {
			record.Data = map[string]string{}
		}
		if record.Data[key] = value; value == "" {
			delete(record.Data, key)
		}
		_, err = configMaps.Update(ctx, record, metav1.UpdateOptions{})
		return err
	})
	if err != nil {
		return fmt.Errorf("writing the ConfigMap %s/%s: %w", metav1.NamespaceSystem, recordName, err)
	}
	return nil
}

// newKey returns the name of the key to which a rotation is under way, if there is one.
func (s *session) newKey(ctx context.Context, kind Kind) (string, error) {
	record, err := readRecord(ctx, s.api.client)
	return record[newKeyPrefix+string(kind)], err
}

func (s *session) setNewKey(ctx context.Context, kind Kind, name string) error {
	return setEntry(ctx, s.api.client, newKeyPrefix+string(kind), name)
}
