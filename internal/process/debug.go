package process

import (
	"net/http"

	"github.com/master/master/internal/telemetry/logging"
)

// setLogLevel answers `master log-level N`.
func (p *process) setLogLevel(call *http.Request) (logging.Verbosity, error) {
	level, err := logging.ParseVerbosity(call.FormValue("level"))
	if err == nil {
		p.log.SetVerbosity(level)
	}
	return p.log.Verbosity(), err
}
