package diagnose

import (
	"archive/tar"
	"bytes"
	"cmp"
	"compress/gzip"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"runtime"
	"slices"
	"time"

	"github.com/master/master/internal/files/configfile"
	"github.com/master/master/internal/process/control"
	"github.com/master/master/internal/telemetry/logging"
	"github.com/master/master/internal/upstream/version"
)

// profiles maps files of the archive to Go's profiles. Those hold names of functions and
// counts, and nothing from memory. The goroutines' debug=2 would show arguments.
var profiles = map[string]string{
	"profiles/cpu.pprof":      "profile?seconds=3",
	"profiles/heap.pprof":     "heap",
	"profiles/goroutines.txt": "goroutine?debug=1",
}

// WriteArchive writes a gzipped tar file for a bug report, and returns the names of the parts
// that could not be had. It copies no file of the user's and no object of the cluster's, and
// every text in it that could quote one has its credentials hidden.
func (d *Diagnosis) WriteArchive(ctx context.Context, out io.Writer) (missing []string, err error) {
	files := map[string][]byte{}
	var reasons bytes.Buffer
	add := func(name string, content []byte, err error) {
		if err != nil {
			missing = append(missing, name)
			fmt.Fprintf(&reasons, "%s: %s\n", name, d.redactor.Text(err.Error()))
		} else {
			files[name] = content
		}
	}
	var findings bytes.Buffer
	d.Print(&findings)
	add("findings.txt", findings.Bytes(), nil)
	add("host.txt", d.describeHost(), nil)
	status, err := d.redactedStatus()
	add("status.json", status, err)
	if d.Config == nil {
		add("config.yaml", nil, errors.New("it cannot be parsed"))
	}
	for name, cfg := range d.configs {
		text, err := configfile.Marshal(cfg, "")
		add(name, text, err)
	}
	log, err := logging.ReadRecent(d.Dir.RecentLog())
	if err == nil && len(log) == 0 {
		err = errors.New("no master has kept a log in this data directory")
	}
	add("log.txt", []byte(d.redactor.Log(string(log))), err)
	add("metrics.txt", []byte(d.redactor.Text(string(d.metrics))), d.noMetrics)
	for _, name := range slices.Sorted(maps.Keys(profiles)) {
		profile, err := []byte(nil), d.noStatus
		if err == nil {
			profile, err = control.Client{Dir: d.Dir}.Download(ctx, "/debug/pprof/"+profiles[name])
		}
		add(name, profile, err)
	}
	if len(missing) > 0 {
		files["missing.txt"] = reasons.Bytes()
	}
	return missing, cmp.Or(ctx.Err(), writeTar(out, files))
}

func (d *Diagnosis) redactedStatus() ([]byte, error) {
	if d.noStatus != nil {
		return nil, d.noStatus
	}
	status := d.status
	status.Components, status.Leaders, status.Problems = slices.Clone(status.Components), slices.Clone(status.Leaders), slices.Clone(status.Problems)
	for i, c := range status.Components {
		status.Components[i].Detail, status.Components[i].LastError = d.redactor.Text(c.Detail), d.redactor.Text(c.LastError)
	}
	for i, leader := range status.Leaders {
		status.Leaders[i].Detail = d.redactor.Text(leader.Detail)
	}
	for i, text := range status.Problems {
		status.Problems[i] = d.redactor.Text(text)
	}
	return json.MarshalIndent(status, "", "  ")
}

// describeHost leaves out the process's command line and environment, which may hold credentials.
func (d *Diagnosis) describeHost() []byte {
	text := fmt.Appendf(nil, "time: %s\nmaster %s, Kubernetes %s, etcd %s, %s %s/%s, %d CPUs\nlast run here: Kubernetes %s\n", time.Now().Format(time.RFC3339),
		version.Master(), version.Kubernetes(), version.Etcd(), runtime.Version(), runtime.GOOS, runtime.GOARCH, runtime.NumCPU(), cmp.Or(d.metadata.KubernetesVersion, "none"))
	paths := []string{"/etc/os-release", "/proc/version", "/proc/loadavg", "/proc/meminfo", "/proc/pressure/cpu", "/proc/pressure/io", "/proc/pressure/memory"}
	for _, name := range []string{"status", "limits", "cgroup"} {
		paths = append(paths, fmt.Sprintf("/proc/%d/%s", d.pid, name))
	}
	for _, path := range paths {
		if content, err := os.ReadFile(path); err == nil {
			text = fmt.Appendf(text, "\n# %s\n%s", path, content)
		}
	}
	return text
}

func writeTar(out io.Writer, files map[string][]byte) error {
	compressed := gzip.NewWriter(out)
	archive := tar.NewWriter(compressed)
	for _, name := range slices.Sorted(maps.Keys(files)) {
		if err := archive.WriteHeader(&tar.Header{Name: "master-diagnose/" + name, Mode: 0o600, Size: int64(len(files[name])), ModTime: time.Now().Truncate(time.Second)}); err != nil {
			return err
		}
		if _, err := archive.Write(files[name]); err != nil {
			return err
		}
	}
	return errors.Join(archive.Close(), compressed.Close())
}
