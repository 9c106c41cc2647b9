package cli

import (
	"errors"
	"log/slog"
	"os"
	"time"

	"github.com/master/master/internal/files/abridge"
	"github.com/master/master/internal/storage/datadir"
	"github.com/master/master/internal/telemetry/redact/userinfo"
)

// thisStart describes the running `master start`, for the commands that later need its configuration.
func thisStart() datadir.Start {
	workingDir, _ := os.Getwd() // without one, no relative path has worked
	return datadir.Start{Args: os.Args[1:], WorkingDir: workingDir, Time: time.Now()}
}

// recordStart records a start that has claimed its directory. It warns if the start names
// no file although the directory's master has one.
func (a *app) recordStart(log *slog.Logger, flags *configFlags) {
	if !flags.set.Changed("config") {
		file := serviceFile(a.dir, true, packaged)
		if source, err := a.source(); err == nil && source.flags.file != "" {
			file = source.flags.file
		}
		if file != "" {
			log.Warn("This start has no --config, so it ignores the data directory's usual configuration file", "file", file)
		}
	}
	if err := a.dir.RecordStart(thisStart()); err != nil {
		log.Warn("Cannot record how master was started; `master config validate` will need --config", "err", err.Error())
	}
}

// recordFailure records why `master start` ends. It creates no directory, and leaves alone
// one that another process has.
func (a *app) recordFailure(failure error) {
	if errors.Is(failure, datadir.ErrInUse) || !exists(a.dir.LockFile()) {
		return
	}
	lock, err := a.dir.LockAsOwner()
	if err != nil {
		return
	}
	defer lock.Release()
	start := thisStart()
	start.Error = abridge.Text(userinfo.Hide(failure.Error()))
	_ = a.dir.RecordStart(start) // the failure itself is what the user needs to see
}
