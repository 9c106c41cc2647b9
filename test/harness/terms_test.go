package harness

import (
	"net/http"
	"strings"
	"testing"
	"time"

	"k8s.io/apiserver/pkg/authentication/user"

	"github.com/master/master/internal/election"
)

// Every fault that has let two terms overlap stays here, as a history that Duels must catch.
func TestDuels(t *testing.T) {
	type writer struct {
		user, agent string
		stamps      []election.Stamp
	}
	under := func(user, lease, holder, resourceVersion string) writer {
		return writer{user, "master-component", []election.Stamp{{Lease: lease, Holder: holder, ResourceVersion: resourceVersion}}}
	}
	write := func(w writer, code int, received, completed time.Duration) Write {
		return Write{
			User: w.user, UserAgent: w.agent, Stamps: w.stamps, Resource: "pods", Code: code,
			Received: time.Time{}.Add(received * time.Second), Completed: time.Time{}.Add(completed * time.Second),
		}
	}
	const ok, jobs = http.StatusOK, controllerAccounts + "job-controller"
	old, next := under("writer", "lock", "old", "9"), under("writer", "lock", "next", "10")
	group, main := under(jobs, "group", "old", "9"), under(jobs, "main", "next", "10")
	stock := writer{user: jobs, agent: "kube-controller-manager/v1"}
	for name, c := range map[string]struct {
		history []Write
		want    string
	}{
		"a clean handover":                    {[]Write{write(old, ok, 0, 9), write(next, ok, 10, 10)}, ""},
		"a write within the lag of the watch": {[]Write{write(next, ok, 10, 10), write(old, ok, 11, 11)}, ""},
		"a late write that was refused":       {[]Write{write(next, ok, 10, 10), write(old, http.StatusForbidden, 20, 20)}, ""},
		"a slow write that was cancelled":     {[]Write{write(old, http.StatusGatewayTimeout, 0, 10), write(next, ok, 10, 10)}, ""},
		"a slow write of the next term":       {[]Write{write(old, ok, 0, 0), write(next, ok, 10, 40)}, ""},
		"two components":                      {[]Write{write(old, ok, 0, 40), write(main, ok, 10, 10)}, ""},

		"a write that the network delayed":        {[]Write{write(next, ok, 10, 10), write(old, ok, 20, 20)}, "old wrote 10s after next"},
		"a write that a webhook held up":          {[]Write{write(old, ok, 0, 20), write(next, ok, 10, 10)}, "old wrote 10s after next"},
		"a slow write that quick ones overtook":   {[]Write{write(old, ok, 0, 0), write(old, ok, 1, 20), write(old, ok, 2, 2), write(next, ok, 10, 10)}, "old wrote 10s after next"},
		"a write that timed out and may land":     {[]Write{write(old, http.StatusGatewayTimeout, 0, 34), write(next, ok, 10, 10)}, "old wrote 24s after next"},
		"a write that etcd failed and may land":   {[]Write{write(old, http.StatusInternalServerError, 8, 15), write(next, ok, 10, 10)}, "old wrote 5s after next"},
		"a group that was not drained":            {[]Write{write(group, ok, 0, 0), write(main, ok, 10, 10), write(group, ok, 20, 20)}, jobs + ": old wrote 10s after next"},
		"a group that runs beside stock":          {[]Write{write(group, ok, 0, 0), write(stock, ok, 10, 10), write(group, ok, 20, 20)}, "after the stock program"},
		"a client that goes around its own fence": {[]Write{write(writer{user: user.KubeScheduler, agent: "master-scheduler"}, ok, 0, 0)}, "without a term"},
	} {
		if got := strings.Join(Duels(c.history), "\n"); (got == "") != (c.want == "") || !strings.Contains(got, c.want) {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}
