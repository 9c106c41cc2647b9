package nodes

import (
	"context"
	"time"
)

// restInterval is the time between repairs while no node can join.
const restInterval = 5 * time.Minute

// Repairer spaces out a running master's repairs, each of which reads every published object.
type Repairer struct {
	Publisher
	// restsUntil is zero unless the last repair succeeded.
	restsUntil time.Time
}

// RepairIfDue repairs while there is a token, and otherwise once in restInterval. It always
// withdraws cluster-info after the last token.
func (r *Repairer) RepairIfDue(ctx context.Context, cluster Cluster) error {
	discoverable, err := r.checkDiscovery(ctx)
	if err != nil || !discoverable && time.Now().Before(r.restsUntil) {
		return err
	}
	r.restsUntil = time.Time{}
	if err := r.writeAll(ctx, cluster, discoverable, false); err != nil {
		return err
	}
	r.restsUntil = time.Now().Add(restInterval)
	return nil
}
