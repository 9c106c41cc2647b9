package logging

import (
	"fmt"
	"strconv"

	"k8s.io/klog/v2"
)

// maxVerbosity is the highest level at which client-go does not log the bodies of requests.
const maxVerbosity = 7

// Verbosity is the level now, and the level that the configuration asks for.
type Verbosity struct {
	Level      int `json:"level"`
	Configured int `json:"configured"`
}

// Verbosity returns the levels.
func (l *Log) Verbosity() Verbosity {
	l.changing.Lock()
	defer l.changing.Unlock()
	return Verbosity{Level: l.level(), Configured: l.configured}
}

func (l *Log) level() int { return int(l.verbosity.Load()) }

// ParseVerbosity reads a level that a user has typed.
func ParseVerbosity(text string) (int, error) {
	level, err := strconv.Atoi(text)
	if err != nil || level < 0 || level > maxVerbosity {
		return 0, fmt.Errorf("want a level from 0 to %d, not %.20q; higher levels would log the contents of Secrets", maxVerbosity, text)
	}
	return level, nil
}

// SetVerbosity changes the level of a captured log, until Reconfigure gets another level.
func (l *Log) SetVerbosity(level int) {
	l.changing.Lock()
	defer l.changing.Unlock()
	l.change(level)
}

// Reconfigure takes the configuration's level after a reload. A reload that leaves that
// level alone also leaves the one from SetVerbosity, so that a reload can be debugged.
func (l *Log) Reconfigure(level int) {
	l.changing.Lock()
	defer l.changing.Unlock()
	if level != l.configured {
		l.configured = level
		l.change(level)
	}
}

func (l *Log) change(level int) {
	if before := int(l.verbosity.Swap(int32(level))); before != level {
		l.Logger().Info("Changed the log level", "from", before, "to", level)
	}
	_ = setKlogVerbosity(level) // it accepts every number
}

// setKlogVerbosity sets klog's level, which klog checks before it asks the logger.
func setKlogVerbosity(level int) error {
	return new(klog.Level).Set(strconv.Itoa(level)) // setting any Level sets the global one
}
