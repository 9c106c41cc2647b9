package diagnose

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"
	"time"

	"github.com/prometheus/procfs"
	"k8s.io/apimachinery/pkg/util/duration"

	"github.com/master/master/internal/pki"
	"github.com/master/master/internal/pki/rotation"
	"github.com/master/master/internal/process/control"
	"github.com/master/master/internal/supervisor"
	"github.com/master/master/internal/telemetry/leaders"
)

const (
	// slowStart is how long a component may be on its way to Running before that is a problem.
	slowStart = time.Minute
	// recentFailure is how long a failure is mentioned after the component has recovered.
	recentFailure = time.Hour
)

var errSuspended = errors.New("the process is suspended")

// askProcess finds the process, and gets its status and its metrics.
func (d *Diagnosis) askProcess(ctx context.Context) {
	client := control.Client{Dir: d.Dir}
	if d.pid = d.Dir.Holder(); isSuspended(d.pid) {
		d.noStatus = errSuspended
	} else {
		d.status, d.noStatus = client.FreshStatus(ctx)
	}
	if d.noMetrics = d.noStatus; d.noStatus == nil {
		d.metrics, d.noMetrics = client.Download(ctx, "/metrics")
	}
}

func isSuspended(pid int) bool {
	process, err := procfs.NewProc(pid)
	if err != nil {
		return false
	}
	stat, _ := process.Stat() // a process that has ended has no state
	return strings.EqualFold(stat.State, "T")
}

func (d *Diagnosis) isStopped() bool {
	return d.pid == 0 && errors.Is(d.noStatus, control.ErrNotRunning)
}

func (d *Diagnosis) checkProcess(context.Context) []Finding {
	switch {
	case d.isStopped():
		const start = "start it, with `systemctl start master` or `master start`. If it has another data directory, name that with --data-dir."
		if last, _ := d.Dir.LastStart(); last != nil && last.Error != "" { // checkDirectory reports a directory that cannot be read
			return problem("Fix that cause, and "+start, "master is not running. At %s it ended with: %s", last.Time.Format(time.DateTime), last.Error)
		}
		return problem("Fix any other problem here, and "+start, "master is not running in %s", d.Dir)
	case errors.Is(d.noStatus, fs.ErrPermission):
		return problem(ownerRemedy, "this user may not ask the master in %s", d.Dir)
	case errors.Is(d.noStatus, errSuspended):
		return problem(fmt.Sprintf("Resume it with `kill -CONT %d`, or restart master.", d.pid), "process %d is suspended, by SIGSTOP or a debugger", d.pid)
	case errors.Is(d.noStatus, control.ErrNotRunning):
		return problem("Wait for it, and read its log.", "process %d has the data directory, and takes no commands yet: it is starting, joining or restoring", d.pid)
	case d.noStatus != nil:
		return problem("If the host is not short of memory or CPU, send master SIGQUIT, which logs its stacks and ends it. Start it, and run `master diagnose --output FILE`.",
			"%v", d.noStatus)
	}
	var found []Finding
	var states []string
	for _, status := range d.status.Components {
		found, states = append(found, judgeComponent(status)...), append(states, status.Name+" "+string(status.State))
	}
	rotations := rotation.InProgress(pki.Store(d.Dir.PKI()))
	for _, text := range d.status.Problems {
		if slices.Contains(rotations, text) {
			found = append(found, warning("Follow the steps that `master certs rotate-ca` has printed, and run that command.", "%s", text)...)
			continue
		}
		found = append(found, problem("Fix the cause that this names. `master status` has the whole text, and drops it once the cause is gone.", "%s", text)...)
	}
	return orHealthy(found, "process %d: %s", d.status.PID, cmp.Or(strings.Join(states, ", "), "every component is split off"))
}

func judgeComponent(status supervisor.Status) []Finding {
	age := duration.HumanDuration(time.Since(status.Since))
	switch {
	case status.State == supervisor.Backoff && status.LastReason == supervisor.ReasonConfig:
		return problem("Correct the setting or the file that this names, and run `master reload`.", "%s cannot start: %s", status.Name, status.LastError)
	case status.State == supervisor.Backoff:
		return problem("Fix the cause, and master retries by itself. The log has the earlier failures.", "%s has failed (%s): %s", status.Name, status.LastReason, status.LastError)
	case !status.State.Ready():
		severity := Warning
		if time.Since(status.Since) > slowStart || time.Since(status.LastErrorTime) < slowStart {
			severity = Problem
		}
		return finding(severity, "Fix what it waits for, or run `master wait`.", "%s has been %s for %s: %s", status.Name, status.State, age, cmp.Or(status.Detail, status.LastError, "it has not failed"))
	case status.Detail != "":
		return problem("Fix the cause. If it stays, run `master restart "+status.Name+"`.", "%s is %s, but %s", status.Name, status.State, status.Detail)
	case time.Since(status.LastErrorTime) < recentFailure:
		return warning("If it happens again, look for the cause in the log. A lost Lease usually means a slow disk or too little CPU.",
			"%s failed %s ago (%s), and has recovered: %s", status.Name, duration.HumanDuration(time.Since(status.LastErrorTime)), status.LastReason, status.LastError)
	default:
		return nil
	}
}

// checkLeases uses the process's view, because only it has watched the holders renew.
func (d *Diagnosis) checkLeases(context.Context) (found []Finding) {
	if d.noStatus != nil {
		return skipped(errors.New("master does not answer"))
	}
	for _, leader := range d.status.Leaders {
		switch leader.State {
		case leaders.NoLeader:
			found = append(found, problem("Start it: in this master, in its split unit, or as the stock program. If it is here and has failed, fix that.",
				"%s: %s", leader.Component, leader.Detail)...)
		case leaders.Stalled:
			found = append(found, problem("Check the holder's process and host. A standby takes over when the Lease expires; start one if there is none.",
				"%s: %s", leader.Component, leader.Detail)...)
		case leaders.Unknown:
			found = append(found, skipped(fmt.Errorf("%s: %s", leader.Component, leader.Detail))...)
		case leaders.Here:
			found = append(found, healthy("%s is led by this process", leader.Component)...)
		case leaders.Elsewhere:
			found = append(found, healthy("%s is led by %s", leader.Component, leader.Lease.Holder)...)
		}
	}
	return orHealthy(found, "this process follows no Lease")
}
