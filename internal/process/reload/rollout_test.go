package reload

import (
	"errors"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/master/master/internal/supervisor"
)

func TestJudgingAReload(t *testing.T) {
	type states map[string]supervisor.Status
	var (
		running  = supervisor.Status{State: supervisor.Running}
		standby  = supervisor.Status{State: supervisor.Standby}
		starting = supervisor.Status{State: supervisor.Starting}
		waiting  = supervisor.Status{State: supervisor.Waiting, Detail: "no answer"}
		forPeer  = supervisor.Status{State: supervisor.Waiting, WaitsForPeer: true}
		failed   = supervisor.Status{State: supervisor.Backoff, Failures: 1, LastError: "it broke"}
		retrying = supervisor.Status{State: supervisor.Running, Failures: 1, LastError: "it broke"}
		lost     = supervisor.Status{State: supervisor.Backoff, LastError: "lost the Lease"}
		ill      = supervisor.Status{State: supervisor.Running, Unhealthy: true, Detail: "unhealthy"}
		ownTerm  = supervisor.Status{State: supervisor.Standby, Lease: &supervisor.Lease{Holder: "ours"}}
		absent   = supervisor.Status{}
	)
	spec := resolveIn(t, t.TempDir(), "components: [api, scheduler]")
	list := func(given states) (statuses []supervisor.Status) {
		for _, name := range spec.Components.Names() {
			status, found := given[name]
			if !found {
				status = running
			}
			if status.Name = name; status.State != "" {
				statuses = append(statuses, status)
			}
		}
		return statuses
	}
	const applied, pending = "applied", "pending"
	for _, c := range []struct {
		name        string
		before, now states
		changed     string
		// cutOff names a component whose probe fails.
		cutOff string
		// first is the verdict at once, and later the one after maxWait.
		first, later string
	}{
		{"it runs", nil, nil, "scheduler", "", applied, applied},
		{"it stands by", nil, states{"scheduler": standby}, "scheduler", "", applied, applied},
		{"it waits out its own previous term", nil, states{"scheduler": ownTerm}, "scheduler", "", pending, pending},
		{"a dependent starts again slowly", nil, states{"scheduler": starting}, "apiserver", "", pending, pending},
		{"it fails as before", states{"scheduler": lost}, states{"scheduler": failed}, "scheduler", "", "it broke", "it broke"},
		{"undoing, it fails as before", states{"scheduler": lost}, states{"scheduler": failed}, "scheduler", "", applied, applied},
		{"it waits for a peer", nil, states{"scheduler": forPeer}, "scheduler", "scheduler", applied, applied},
		{"it starts slowly", nil, states{"scheduler": starting}, "scheduler", "", pending, pending},
		{"it fails", nil, states{"scheduler": failed}, "scheduler", "", "it broke", "it broke"},
		{"it failed between two looks", nil, states{"scheduler": retrying}, "scheduler", "", "it broke", "it broke"},
		{"it loses its Lease", nil, states{"scheduler": lost}, "scheduler", "", pending, "lost the Lease"},
		{"it is unhealthy", nil, states{"apiserver": ill}, "apiserver", "", pending, "unhealthy"},
		{"it worked and now waits", nil, states{"scheduler": waiting}, "scheduler", "", pending, "no answer"},
		{"it is new and waits", states{"scheduler": absent}, states{"scheduler": waiting}, "scheduler", "", pending, "no answer"},
		{"it waits as before", states{"scheduler": waiting}, states{"scheduler": waiting}, "scheduler", "", applied, applied},
		{"it is new beside a broken dependency", states{"apiserver": failed, "scheduler": absent}, states{"apiserver": failed, "scheduler": waiting}, "scheduler", "", applied, applied},
		{"another component fails", nil, states{"apiserver": failed}, "scheduler", "", applied, applied},
		{"a dependent waits for it", nil, states{"etcd": starting, "scheduler": waiting}, "etcd", "", pending, pending},
		{"a dependent has recovered", nil, states{"scheduler": retrying}, "apiserver", "", applied, applied},
		{"a dependent is cut off", nil, nil, "apiserver", "scheduler", pending, "forbidden"},
	} {
		synctest.Test(t, func(t *testing.T) {
			change := newRollout(spec, list(c.before), func(holder string) bool { return holder == "ours" })
			change.changed[c.changed], change.undoing = supervisor.Status{}, strings.HasPrefix(c.name, "undoing")
			for _, want := range []string{c.first, c.later} {
				done, failure := change.judge(list(c.now), func(name string) error {
					if name == c.cutOff {
						return errors.New("forbidden")
					}
					return nil
				})
				got := map[bool]string{true: applied, false: pending}[done]
				if failure != nil {
					got = failure.Error()
				}
				if !strings.Contains(got, want) {
					t.Errorf("%s: got %q, want %q", c.name, got, want)
				}
				time.Sleep(maxWait)
			}
		})
	}
}
