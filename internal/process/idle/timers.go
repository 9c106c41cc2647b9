package idle

import (
	"errors"
	"io/fs"
	"os"
	"strconv"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"
)

const (
	// idleSlack is how late the kernel may fire a timer while the process is idle. Upstream has
	// hundreds of periodic timers, and the slack lets one wake-up serve many of them. It stays below
	// etcd's heartbeat interval, because a leader warns when a heartbeat is that late.
	idleSlack = 80 * time.Millisecond
	// maxPasses bounds the search for threads that were created during a pass.
	maxPasses = 5
)

// timers sets the timer slack of every thread. Linux allows that only with CAP_SYS_NICE.
// The alternative, a system call in each thread, would stop the whole process for as long as
// one thread waits for a disk.
type timers struct {
	// original is zero if the slack is left alone.
	original time.Duration
	idle     bool
}

func newTimers() *timers {
	text, err := os.ReadFile("/proc/self/timerslack_ns")
	nanoseconds, _ := strconv.Atoi(strings.TrimSpace(string(text))) // zero leaves the slack alone
	original := time.Duration(nanoseconds)
	// Setting the present value shows whether the process has the capability.
	if err != nil || original == 0 || original >= idleSlack || setSlack(original) != nil {
		return &timers{}
	}
	return &timers{original: original}
}

func (t *timers) setIdle(idle bool) {
	if t.original == 0 || t.idle == idle {
		return
	}
	slack := t.original
	if t.idle = idle; idle {
		slack = idleSlack
	}
	_ = setSlack(slack) // newTimers has found that it is allowed
}

// setSlack returns the first refusal.
func setSlack(slack time.Duration) error {
	value, done := []byte(strconv.FormatInt(slack.Nanoseconds(), 10)), sets.New[string]()
	// A new thread inherits the slack of its creator, which a pass may not have reached yet.
	for pass, before := 0, -1; pass < maxPasses && done.Len() > before; pass++ {
		before = done.Len()
		threads, _ := os.ReadDir("/proc/self/task") // with none, nothing is changed
		for _, thread := range threads {
			if done.Has(thread.Name()) {
				continue
			}
			done.Insert(thread.Name())
			if err := os.WriteFile("/proc/"+thread.Name()+"/timerslack_ns", value, 0); errors.Is(err, fs.ErrPermission) {
				return err
			}
		}
	}
	return nil
}
