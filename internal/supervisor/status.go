package supervisor

import "time"

// State is where a component is in its life.
type State string

// The states, in the order in which an attempt meets them.
const (
	Waiting  State = "Waiting"
	Starting State = "Starting"
	Standby  State = "Standby"
	Running  State = "Running"
	Stopping State = "Stopping"
	Backoff  State = "Backoff"
	Stopped  State = "Stopped"
)

// Ready reports whether the state is Running or Standby.
func (s State) Ready() bool { return s == Running || s == Standby }

// Status is the observed state of a component. Scripts read its JSON form.
type Status struct {
	Name  string    `json:"name"`
	State State     `json:"state"`
	Since time.Time `json:"since"`
	// Detail says what the component waits for, or what is wrong with it now.
	Detail   string `json:"detail,omitempty"`
	Restarts int    `json:"restarts"`
	// LastError is why the last failed attempt ended. It is kept after a recovery.
	LastError     string    `json:"lastError"`
	LastErrorTime time.Time `json:"lastErrorTime,omitzero"`
	LastReason    Reason    `json:"lastReason,omitempty"`
	NextRetry     time.Time `json:"nextRetry,omitzero"`
	Lease         *Lease    `json:"lease,omitempty"`

	// Only a reload reads the remaining fields.

	// Failures counts the failed attempts, other than those that lost their Lease.
	Failures int `json:"-"`
	// Unhealthy is set while a ready component fails its health check.
	Unhealthy bool `json:"-"`
	// WaitsForPeer is set while it is Waiting for another process's configuration.
	WaitsForPeer bool `json:"-"`
}

// Lease is a component's Lease as last observed.
type Lease struct {
	Namespace string `json:"namespace"`
	Name      string `json:"name"`
	Holder    string `json:"holder"`
}

// Event reports a change of state, or the end of an attempt.
type Event struct {
	// Status is the component's status after the event.
	Status Status
	// Failure is set when an attempt failed.
	Failure error
	// Restart is set when a new attempt begins, to the reason that the last one ended.
	Restart Reason
	// Stuck holds the goroutine stacks of an attempt that did not stop in time.
	Stuck string
}
