package diagnose

import (
	"context"
	"fmt"
	"os"
	"strings"
	"time"

	"golang.org/x/sys/unix"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const (
	// maxSkew leaves room for a slow write, which looks like a clock that is behind.
	maxSkew = 15 * time.Second
	// currentRenewal is the age up to which a Lease says something about its holder's clock now.
	currentRenewal = 5 * time.Minute
	// maxNamed bounds a list of names in one finding.
	maxNamed = 10

	clockRemedy = "Set that host's time, and keep it right with NTP, for example with `timedatectl set-ntp true`. Certificates and tokens depend on it."
)

func (d *Diagnosis) checkClocks(ctx context.Context) (found []Finding) {
	var clock unix.Timex // without modes, the call only reads
	if state, err := unix.Adjtimex(&clock); err == nil {
		found = judgeKernelClock(state)
	}
	if info, err := os.Stat(d.Dir.MetadataFile()); err == nil && time.Until(info.ModTime()) > maxSkew {
		found = append(found, problem(clockRemedy, "this host's clock has gone back: %s was written at %s, which is in the future",
			d.Dir.MetadataFile(), info.ModTime().Format(time.RFC3339))...)
	}
	if d.cluster == nil {
		return orHealthy(found, "this host's clock shows no fault; other hosts' cannot be compared without the API server")
	}
	var leases []coordinationv1.Lease
	for _, namespace := range []string{metav1.NamespaceSystem, corev1.NamespaceNodeLease} {
		list, err := d.cluster.CoordinationV1().Leases(namespace).List(ctx, metav1.ListOptions{})
		if err != nil {
			return append(found, skipped(fmt.Errorf("cannot compare other hosts' clocks: %w", err))...)
		}
		leases = append(leases, list.Items...)
	}
	return append(found, judgeRenewals(leases, time.Now())...)
}

func judgeKernelClock(state int) []Finding {
	if state == unix.TIME_ERROR {
		return warning(clockRemedy, "the kernel says that nothing synchronises this host's clock")
	}
	return nil
}

// judgeRenewals compares clocks through Leases. A Lease has its last renewal twice: by the
// holder's clock in its spec, and by an API server's in its managed fields.
func judgeRenewals(leases []coordinationv1.Lease, now time.Time) []Finding {
	var skewed []string
	compared := 0
	for _, lease := range leases {
		var written time.Time
		for _, entry := range lease.ManagedFields {
			if entry.Time != nil && entry.Time.After(written) && entry.FieldsV1 != nil && strings.Contains(entry.FieldsV1.GetRawString(), `"f:renewTime"`) {
				written = entry.Time.Time
			}
		}
		if lease.Spec.RenewTime == nil || now.Sub(written) > currentRenewal {
			continue
		}
		compared++
		name := lease.Namespace + "/" + lease.Name
		switch skew := lease.Spec.RenewTime.Sub(written).Round(time.Second); {
		case skew > maxSkew:
			skewed = append(skewed, fmt.Sprintf("the holder of the Lease %s is %s ahead of the API server", name, skew))
		case skew < -maxSkew:
			skewed = append(skewed, fmt.Sprintf("the holder of the Lease %s is %s behind the API server", name, -skew))
		case written.Sub(now) > maxSkew:
			skewed = append(skewed, fmt.Sprintf("the API server that wrote the Lease %s is %s ahead of this host", name, written.Sub(now).Round(time.Second)))
		}
	}
	if len(skewed) == 0 {
		return healthy("the holders of %d Leases agree with the API server to within %s", compared, maxSkew)
	}
	if len(skewed) > maxNamed {
		skewed = append(skewed[:maxNamed], fmt.Sprintf("and %d more", len(skewed)-maxNamed))
	}
	return warning(clockRemedy, "%s", strings.Join(skewed, "\n"))
}
