package harness

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/resourceversion"
	"k8s.io/apiserver/pkg/authentication/user"
)

// watchLag is the window in which the API server may not know of a new term yet.
const watchLag = time.Second

const controllerAccounts = "system:serviceaccount:kube-system:"

// term is one writer's time in charge, as the audit log shows it.
type term struct {
	// resourceVersion is empty for a stock program, and with election off.
	resourceVersion string
	// began is when its first write arrived.
	began time.Time
	// last is the write that was completed last.
	last *Write
}

func (a term) precedes(b term) bool {
	if order, err := resourceversion.CompareResourceVersion(a.resourceVersion, b.resourceVersion); err == nil {
		return order < 0
	}
	return a.began.Before(b.began)
}

// Duels checks the promise that a component writes only under its Lease. It
// describes each term with a write that may have landed after a later term had
// begun, and each write of a component that carries no term. A write may land at
// any time until it is completed, however early it arrived.
//
// Terms compete if they are on one Lease, or write as one user: that catches a
// controller that runs in two groups, or in master and a stock program. The log
// cannot tell two runs of a stock program apart, so a test may have only one.
func Duels(writes []Write) (duels []string) {
	contests := map[string]map[string]term{}
	enter := func(contest, writer, resourceVersion string, write Write) {
		if contests[contest] == nil {
			contests[contest] = map[string]term{}
		}
		t, seen := contests[contest][writer]
		if !seen {
			t = term{resourceVersion: resourceVersion, began: write.Received, last: &write}
		} else if write.Completed.After(t.last.Completed) {
			t.last = &write
		}
		contests[contest][writer] = t
	}
	for _, write := range slices.SortedFunc(slices.Values(writes), func(a, b Write) int { return a.Received.Compare(b.Received) }) {
		if !write.mayHaveLanded() || !write.needsTerm() {
			continue
		}
		// Several sets of controllers may share any other user, as for their tokens.
		shared := write.User != user.KubeScheduler && !strings.HasPrefix(write.User, controllerAccounts)
		switch {
		case len(write.Stamps) > 0:
			stamp := write.Stamps[0]
			if stamp.Lease != "" {
				enter("the Lease "+stamp.Lease, stamp.Holder, stamp.ResourceVersion, write)
			}
			if !shared || stamp.Lease == "" {
				enter(write.User, stamp.Holder, stamp.ResourceVersion, write)
			}
		case !strings.HasPrefix(write.UserAgent, "kube-"):
			duels = append(duels, fmt.Sprintf("a write without a term: %+v", write))
		case !shared:
			enter(write.User, "the stock program", "", write)
		}
	}
	for contest, terms := range contests {
		for oldWriter, old := range terms {
			for newWriter, next := range terms {
				if late := old.last.Completed.Sub(next.began); late > watchLag && old.precedes(next) {
					duels = append(duels, fmt.Sprintf("%s: %s wrote %s after %s had begun: %+v", contest, oldWriter, late, newWriter, *old.last))
				}
			}
		}
	}
	return duels
}

// needsTerm reports whether this is a component's work, as opposed to its
// election or what its process does on its own account.
func (w Write) needsTerm() bool {
	if strings.HasSuffix(w.UserAgent, "/leader-election") || w.UserAgent == "master" || strings.HasSuffix(w.Resource, "reviews") {
		return false
	}
	return len(w.Stamps) > 0 || w.User == user.KubeScheduler || w.User == user.KubeControllerManager ||
		strings.HasPrefix(w.User, controllerAccounts)
}

// RequireNoDuels fails the test if the audit log shows any, or no terms at all.
func (m *Master) RequireNoDuels() {
	m.t.Helper()
	writes := m.AuditedWrites()
	if !slices.ContainsFunc(writes, func(write Write) bool { return len(write.Stamps) > 0 }) {
		m.t.Error("the audit log has no write of any term")
	}
	duels := Duels(writes)
	for _, duel := range duels[:min(len(duels), 10)] {
		m.t.Error(duel)
	}
}
