package secureport

import (
	"testing"
	"time"

	"github.com/master/master/internal/supervisor"
)

func TestDeadline(t *testing.T) {
	began := time.Unix(1000, 0)
	changed, now := began.Add(time.Second), began.Add(2*time.Second)
	in := func(name string, state supervisor.State, failures int) supervisor.Status {
		return supervisor.Status{Name: name, State: state, Since: changed, Failures: failures}
	}
	etcdRuns := supervisor.Status{Name: "etcd", State: supervisor.Running}
	for name, c := range map[string]struct {
		statuses []supervisor.Status
		want     time.Time
	}{
		"the server starts":                  {[]supervisor.Status{etcdRuns, in("api", supervisor.Starting, 3)}, began.Add(maxHold)},
		"etcd starts":                        {[]supervisor.Status{in("etcd", supervisor.Starting, 0), in("api", supervisor.Waiting, 3)}, began.Add(maxHold)},
		"an external etcd does not answer":   {[]supervisor.Status{in("api", supervisor.Waiting, 3)}, changed.Add(maxStall)},
		"the server has failed once":         {[]supervisor.Status{etcdRuns, in("api", supervisor.Backoff, 4)}, changed.Add(maxStall)},
		"the server has failed twice":        {[]supervisor.Status{etcdRuns, in("api", supervisor.Starting, 5)}, now},
		"etcd has failed twice":              {[]supervisor.Status{in("etcd", supervisor.Starting, 2), in("api", supervisor.Waiting, 3)}, now},
		"a reload has stopped the server":    {[]supervisor.Status{etcdRuns, in("api", supervisor.Stopped, 3)}, now},
		"the process no longer has a server": {[]supervisor.Status{etcdRuns}, now},
	} {
		o := &outage{server: "api", datastore: "etcd"}
		if _, down := o.deadline([]supervisor.Status{etcdRuns, in("api", supervisor.Running, 3)}, began); down {
			t.Fatal("a running server counts as down")
		}
		o.deadline([]supervisor.Status{etcdRuns, in("api", supervisor.Stopping, 3)}, began)
		if got, down := o.deadline(c.statuses, now); !down || !got.Equal(c.want) {
			t.Errorf("%s: callers wait for %s, want %s", name, got.Sub(now), c.want.Sub(now))
		}
	}
}
