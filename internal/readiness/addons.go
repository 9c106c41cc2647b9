package readiness

import (
	"context"
	"errors"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/master/master/internal/components/addons"
)

// maxNamed keeps a round short, and its result readable, while little is ready.
const maxNamed = 50

// addonsRole is the part that this process has in applying manifests.
type addonsRole struct {
	// Here is set if the component is one of this process's.
	Here bool
	// Revision is set while it leads, to that of the manifests as they are now.
	Revision string
}

func (a addonsRole) missing(ctx context.Context, api *cluster) []string {
	if api == nil {
		return nil
	}
	record, err := addons.ReadRecord(ctx, api.typed)
	if !a.Here {
		kept := false
		if err == nil {
			kept, err = api.isKept(ctx, record)
		}
		// Another unit may apply them, and a unit such as the scheduler's may not look.
		if err == nil && !kept || errors.Is(err, addons.ErrNoRecord) || apierrors.IsForbidden(err) {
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

// isKept tells the record of a live unit from one that was left behind when the
// user stopped applying manifests, which nobody would ever bring up to date.
func (c *cluster) isKept(ctx context.Context, record addons.Record) (bool, error) {
	if record.LeaseName == "" {
		return false, nil
	}
	lease, err := c.typed.CoordinationV1().Leases(record.LeaseNamespace).Get(ctx, record.LeaseName, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return false, nil
	}
	return err == nil && isHeld(lease), err
}
