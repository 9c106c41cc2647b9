package process

import (
	"net/http"
	"os"
	"time"

	"github.com/master/master/internal/pki/rotation"
	"github.com/master/master/internal/process/control"
	"github.com/master/master/internal/upstream/version"
)

// report answers `master status`.
func (p *process) report(call *http.Request) (control.Report, error) {
	began := time.Now()
	if call.FormValue("readLeases") == "true" && p.Cluster != nil {
		p.monitor.Leaders.Refresh(call.Context())
	}
	statuses := p.Statuses()
	problems := p.Problems.All()
	if problem := p.log.Drops().Problem(); problem != "" {
		problems = append(problems, problem)
	}
	if problem := p.Egress.Problem(); problem != nil && p.Spec().RunsTunnel() {
		problems = append(problems, "tunnel: "+problem.Error())
	}
	if spec := p.Spec(); spec.HasKeys() {
		problems = append(problems, spec.LeftBehind()...)
		problems = append(problems, rotation.InProgress(spec.PKI())...)
	}
	return control.Report{
		PID: os.Getpid(), Kubernetes: version.Kubernetes(), StatusAddress: p.monitor.StatusAddress(),
		Components: statuses, AllSplit: p.AllSplit(), Leaders: p.monitor.Leaders.Leaders(statuses, began), Problems: problems,
	}, nil
}
