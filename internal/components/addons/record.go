package addons

import (
	"context"
	"encoding/json"
	"errors"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	applycorev1 "k8s.io/client-go/applyconfigurations/core/v1"
	"k8s.io/client-go/kubernetes"

	"github.com/master/master/internal/kube/objects"
)

const (
	// recordName is the ConfigMap, in kube-system, that holds the Record.
	recordName = "master-addons"
	recordKey  = "record.json"
)

// ErrNoRecord means that no manifests have been applied to the cluster.
var ErrNoRecord = errors.New("the manifests have not been applied yet")

// Record is the result of the leader's last pass over the manifests.
type Record struct {
	// Owner identifies one folder of one master.
	Owner string `json:"owner"`
	// Revision identifies the state of that folder.
	Revision string `json:"revision"`
	// LeaseNamespace and LeaseName name the writer's Lease, which shows whether the
	// Record is still maintained. They are empty with leader election off.
	LeaseNamespace string `json:"leaseNamespace,omitempty"`
	LeaseName      string `json:"leaseName,omitempty"`

	Applied []Entry `json:"applied,omitempty"`
	// Earlier are objects from earlier passes, which are yet to be applied again or pruned.
	Earlier []Entry `json:"earlier,omitempty"`
	// Problems are the manifests that could not be read or applied.
	Problems []string `json:"problems,omitempty"`
}

// Entry is an object that was applied.
type Entry struct {
	objects.Ref
	UID types.UID `json:"uid"`
	// Awaited is set if the object has a status, and so may not be ready yet.
	Awaited bool `json:"awaited,omitempty"`
	// Expires is set for a Job that is deleted when it has finished.
	Expires bool `json:"expires,omitempty"`
}

// ReadRecord returns the cluster's Record. A damaged one counts as none.
func ReadRecord(ctx context.Context, client kubernetes.Interface) (Record, error) {
	var record Record
	stored, err := client.CoreV1().ConfigMaps(metav1.NamespaceSystem).Get(ctx, recordName, metav1.GetOptions{})
	if apierrors.IsNotFound(err) || err == nil && json.Unmarshal([]byte(stored.Data[recordKey]), &record) != nil {
		return Record{}, ErrNoRecord
	}
	return record, err
}

func (r Record) write(ctx context.Context, client kubernetes.Interface) error {
	data, err := json.Marshal(r)
	if err != nil {
		return err
	}
	stored := applycorev1.ConfigMap(recordName, metav1.NamespaceSystem).WithData(map[string]string{recordKey: string(data)})
	_, err = client.CoreV1().ConfigMaps(metav1.NamespaceSystem).Apply(ctx, stored, metav1.ApplyOptions{FieldManager: fieldManager, Force: true})
	return err
}
