package runner

import (
	"fmt"
	"time"

	"github.com/master/master/internal/supervisor"
)

// reporter turns the election of a component's own Lease into the component's status.
type reporter struct{ attempt *attempt }

func (r reporter) reportHolder(holder string) {
	lease := r.attempt.lease
	if !lease.LeaderElect {
		r.attempt.SetLease(nil)
		return
	}
	r.attempt.SetLease(&supervisor.Lease{Namespace: lease.ResourceNamespace, Name: lease.ResourceName, Holder: holder})
}

func (r reporter) Standby(holder string) {
	r.reportHolder(holder)
	r.attempt.Standby()
}

func (r reporter) Unreachable(err error) {
	r.attempt.Waiting(fmt.Sprintf("cannot reach its Lease: %v", err))
}

func (r reporter) Won(holder string) {
	r.attempt.Starting()
	r.reportHolder(holder)
}

func (r reporter) Renewed(took time.Duration, err error) {
	r.attempt.host.OnRenewal(r.attempt.grant.Name, took, err)
}

func (r reporter) Released() { r.reportHolder("") }
