// Package scrape writes the configuration with which Prometheus scrapes a
// control plane, under the job names that the usual dashboards expect.
package scrape

import (
	"bytes"
	"cmp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

// Target is a process to scrape.
type Target struct {
	// Address is HOST:PORT.
	Address    string
	Components []string
	// Stock is set for a stock program, which has one component and no views.
	Stock bool
	// StockPorts holds the stock ports that the process has open, by component.
	StockPorts map[string]int
}

func (t Target) views() []string {
	if t.Stock {
		return t.Components
	}
	return append([]string{processView}, t.Components...)
}

// TLS is the TLS configuration with which Prometheus connects to its targets.
type TLS struct {
	CAFile     string `yaml:"ca_file"`
	CertFile   string `yaml:"cert_file"`
	KeyFile    string `yaml:"key_file"`
	ServerName string `yaml:"server_name"`
}

type prometheusConfig struct {
	Global struct {
		ScrapeInterval     string `yaml:"scrape_interval"`
		EvaluationInterval string `yaml:"evaluation_interval"`
	} `yaml:"global"`
	Jobs []*job `yaml:"scrape_configs"`
}

type job struct {
	Name        string         `yaml:"job_name"`
	Scheme      string         `yaml:"scheme"`
	MetricsPath string         `yaml:"metrics_path"`
	TLS         TLS            `yaml:"tls_config"`
	Targets     []staticConfig `yaml:"static_configs"`
}

type staticConfig struct {
	Targets []string          `yaml:"targets,flow"`
	Labels  map[string]string `yaml:"labels,omitempty"`
}

const (
	processView   = "process"
	apiserverView = "apiserver"
	groupPrefix   = "controllers-"
	groupLabel    = "controller_group"

	// A view's name follows these paths.
	plainViews = "/metrics/"
	stockViews = "/metrics/stock/"
)

// jobNames holds the views whose job is not "master-VIEW".
var jobNames = map[string]string{
	processView: "master", "etcd": "etcd", apiserverView: "apiserver",
	"controllers": "kube-controller-manager", "scheduler": "kube-scheduler",
}

// jobOf returns the job of a view, and its controller group if it is one.
func jobOf(view string) (job, group string) {
	if group, isGroup := strings.CutPrefix(view, groupPrefix); isGroup {
		// A group's controllers belong on the same dashboards as the other controllers.
		return jobNames["controllers"], group
	}
	return cmp.Or(jobNames[view], "master-"+view), ""
}

// Config returns a whole Prometheus configuration, in which each series of each
// target is scraped once.
func Config(targets []Target, tls TLS) ([]byte, error) {
	return write(targets, tls, plainViews, jobNames[apiserverView])
}

// MixinConfig is Config for the alerts and dashboards of kubernetes-mixin and etcd's mixin.
func MixinConfig(targets []Target, tls TLS) ([]byte, error) {
	return write(targets, tls, stockViews, "kube-apiserver")
}

func write(targets []Target, tls TLS, views, apiserverJob string) ([]byte, error) {
	var config prometheusConfig
	config.Global.ScrapeInterval, config.Global.EvaluationInterval = "15s", "15s"
	for _, target := range targets {
		for _, view := range target.views() {
			job, group := jobOf(view)
			if view == apiserverView {
				job = apiserverJob
			}
			path := views + view
			if target.Stock {
				path = "/metrics"
			}
			config.add(job, group, target.Address, path, tls)
		}
	}
	var out bytes.Buffer
	encoder := yaml.NewEncoder(&out)
	encoder.SetIndent(2)
	err := encoder.Encode(config)
	return out.Bytes(), err
}

func (c *prometheusConfig) add(name, group, address, path string, tls TLS) {
	labels := map[string]string{}
	if group != "" {
		labels[groupLabel] = group
	}
	i := slices.IndexFunc(c.Jobs, func(j *job) bool { return j.Name == name })
	if i < 0 {
		i, c.Jobs = len(c.Jobs), append(c.Jobs, &job{Name: name, Scheme: "https", MetricsPath: path, TLS: tls})
	}
	if path != c.Jobs[i].MetricsPath {
		labels["__metrics_path__"] = path
	}
	c.Jobs[i].Targets = append(c.Jobs[i].Targets, staticConfig{Targets: []string{address}, Labels: labels})
}
