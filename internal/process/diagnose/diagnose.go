// Package diagnose examines a master from outside: its host, its data directory, its process
// and its cluster. Any of those may be broken, so each check uses what it can reach. No check
// changes anything.
package diagnose

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"sync"
	"time"

	"k8s.io/client-go/kubernetes"

	"github.com/master/master/internal/process/control"
	"github.com/master/master/internal/storage/datadir"
	"github.com/master/master/internal/telemetry/redact"
	"github.com/master/master/pkg/config"
)

// requestTimeout bounds each request to the process, the API server or a webhook.
const requestTimeout = 10 * time.Second

var errUnreadable = errors.New("the data directory cannot be read")

// Subject is the master to examine.
type Subject struct {
	Dir datadir.Dir
	// Source says where the configuration comes from.
	Source string
	// Config is the configuration as far as it could be read, or nil. Mistakes is what is wrong
	// with it, and Unchecked is why it could not be validated.
	Config              *config.Config
	Mistakes, Unchecked error
	// Effective is the last configuration that is known to be usable, with its Ports. It is
	// never nil, and holds the defaults if none is known.
	Effective *config.Config
	// Ports maps settings to the addresses on which the master listens.
	Ports map[string]netip.AddrPort
}

// Diagnosis is the result of examining a master.
type Diagnosis struct {
	// Findings are in the order of the checks, and have their credentials hidden.
	Findings []Finding

	Subject
	redactor redact.Redactor
	// configs holds the configurations for the archive, with their credentials hidden.
	configs map[string]*config.Config

	metadata    datadir.Metadata
	badMetadata error
	// pid is the process that has the directory, or zero if none is known.
	pid int
	// status is valid unless noStatus says why the process gave none. The same goes for metrics.
	status              control.Report
	metrics             []byte
	noStatus, noMetrics error
	// cluster is nil unless the API server answers. noCluster then says why.
	cluster   kubernetes.Interface
	noCluster error
}

// Run examines a master.
func Run(ctx context.Context, subject Subject) *Diagnosis {
	d := &Diagnosis{Subject: subject, configs: map[string]*config.Config{}}
	d.metadata, d.badMetadata = d.Dir.ReadMetadata()
	if d.Config != nil {
		d.configs["config.yaml"] = d.redactor.Config(d.Config)
	}
	if last, _ := config.Load(d.Dir.LastConfig()); last != nil { // a split unit has none
		d.configs["last-config.yaml"] = d.redactor.Config(last)
	}
	d.askProcess(ctx)
	d.connect(ctx)

	checks := []struct {
		name string
		run  func(context.Context) []Finding
	}{
		{"configuration", d.checkConfiguration},
		{"data directory", d.checkDirectory},
		{"disk space", d.checkSpace},
		{"disk latency", d.checkLatency},
		{"clocks", d.checkClocks},
		{"certificates", d.checkCertificates},
		{"ports", d.checkPorts},
		{"process", d.checkProcess},
		{"API server", d.checkAPIServer},
		{"Leases", d.checkLeases},
		{"webhooks", d.checkWebhooks},
		{"APIServices", d.checkAPIServices},
	}
	results := make([][]Finding, len(checks))
	var running sync.WaitGroup
	for i, check := range checks {
		running.Go(func() {
			for _, finding := range check.run(ctx) {
				finding.Check, finding.Message, finding.Remedy = check.name, d.redactor.Text(finding.Message), d.redactor.Text(finding.Remedy)
				results[i] = append(results[i], finding)
			}
		})
	}
	running.Wait()
	d.Findings = slices.Concat(results...)
	return d
}

func (d *Diagnosis) checkConfiguration(context.Context) []Finding {
	switch {
	case d.Mistakes != nil:
		return problem("Correct it, and check it with `master config validate`. Then run `master reload`, or start master.", "%v", d.Mistakes)
	case d.Unchecked != nil:
		return skipped(fmt.Errorf("cannot validate it: %w", d.Unchecked))
	default:
		return healthy("valid; read %s", d.Source)
	}
}
