package readiness

import (
	"context"
	"errors"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/master/master/internal/components/addons"
)

// maxNamed limits how many unready objects are listed, which keeps a check fast and its
// result readable.
const maxNamed = 50

// addonsRole describes this process's role in applying manifests.
type addonsRole struct {
	// Here is set if the addons component runs in this process.
	Here bool
	// Revision is the current revision of the manifests. It is set only while the component leads.
	Revision string
}

func (a addonsRole) missing(ctx context.Context, api *cluster) []string {
	if api == nil {
		return nil
	}
	record, err := addons.ReadRecord(ctx, api.typed)
	if !a.Here {
		maintained := false
		if err == nil {
			maintained, err = api.isMaintained(ctx, record)
		}
		// Do not wait if no other process applies manifests, or if this process may not read the
		// record, as with a split-out scheduler.
		if err == nil && !maintained || errors.Is(err, addons.ErrNoRecord) || apierrors.IsForbidden(err) {
			return nil
		}
	}
	switch {
	case err != nil:
		return []string{describe(addons.Name, err)}
	case a.Revision != "" && record.Revision != a.Revision:
		return []string{describe(addons.Name, errors.New("the manifests are being applied"))}
	}
	missing := record.Problems
	for _, entry := range record.Applied {
		if !entry.Awaited {
			continue
		}
		if len(missing) >= maxNamed {
			return append(missing, "and perhaps more")
		}
		err := api.checkObject(ctx, entry.Ref)
		if errors.Is(err, errAbsent) {
			if entry.Expires {
				continue
			}
			err = fmt.Errorf("%w any more; `master restart addons` applies it again", err)
		}
		if err != nil {
			missing = append(missing, describe(entry.String(), err))
		}
	}
	return missing
}

// isMaintained reports whether a running process still holds the record's Lease. If not,
// the user has stopped applying manifests and the record will never be updated.
func (c *cluster) isMaintained(ctx context.Context, record addons.Record) (bool, error) {
	if record.LeaseName == "" {
		return false, nil
	}
	lease, err := c.typed.CoordinationV1().Leases(record.LeaseNamespace).Get(ctx, record.LeaseName, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return false, nil
	}
	return err == nil && isHeld(lease), err
}
