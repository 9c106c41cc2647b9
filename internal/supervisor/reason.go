package supervisor

import (
	"errors"

	"github.com/master/master/internal/upstream/exits"
)

// Reason classifies why an attempt ended. The set is small and fixed, so it
// can label a metric.
type Reason string

// The reasons.
const (
	ReasonError        Reason = "Error"
	ReasonConfig       Reason = "InvalidConfig"
	ReasonPanic        Reason = "Panic"
	ReasonFatal        Reason = "Fatal"
	ReasonReturned     Reason = "Returned"
	ReasonLeaseLost    Reason = "LeaseLost"
	ReasonStartTimeout Reason = "StartTimeout"
	ReasonUnhealthy    Reason = "Unhealthy"
	ReasonRequested    Reason = "Requested"
	ReasonReconfigured Reason = "Reconfigured"
)

// Because gives err a reason. A nil err stays nil.
func Because(reason Reason, err error) error {
	if err == nil {
		return nil
	}
	return &reasonedError{reason, err}
}

type reasonedError struct {
	reason Reason
	error
}

func (e *reasonedError) Unwrap() error { return e.error }

func reasonOf(err error) Reason {
	if reasoned, ok := errors.AsType[*reasonedError](err); ok {
		return reasoned.reason
	}
	fault, ok := errors.AsType[*exits.Fault](err)
	switch {
	case !ok:
		return ReasonError
	case fault.Fatal:
		return ReasonFatal
	default:
		return ReasonPanic
	}
}

// deliberate reports whether an attempt was ended on purpose, which does not count as a failure.
func (r Reason) deliberate() bool { return r == ReasonRequested || r == ReasonReconfigured }
