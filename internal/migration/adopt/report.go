package adopt

import (
	"fmt"
	"io"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/master/master/internal/files/shell"
	"github.com/master/master/internal/files/userfile"
)

// These are the paths that master's packaged unit uses.
const (
	packagedConfig  = "/etc/master/master.yaml"
	packagedDataDir = "/var/lib/master"
)

// PrintFindings describes the cluster, each flag that is left out, and what else will differ.
func (p *Plan) PrintFindings(out io.Writer) {
	fmt.Fprintf(out, "%s is a control plane of Kubernetes %s", p.KubeadmDir, p.version)
	if p.source == nil {
		fmt.Fprintf(out, ", which keeps its external etcd at %s", strings.Join(p.config.Etcd.Servers, ", "))
	}
	fmt.Fprint(out, ".\n\nFlags that are left out:\n")
	for _, pod := range p.pods.all() {
		byReason := map[string][]string{}
		for _, omitted := range p.leftOut {
			if omitted.pod == pod {
				byReason[omitted.reason] = append(byReason[omitted.reason], shell.Join(omitted.arg.String()))
			}
		}
		for _, reason := range slices.Sorted(maps.Keys(byReason)) {
			fmt.Fprintf(out, "  %s: %s\n    %s\n", pod.program, reason, strings.Join(byReason[reason], "\n    "))
		}
	}
	fmt.Fprintln(out)
	for _, note := range p.notes {
		fmt.Fprintln(out, "Note:", note)
	}
	fmt.Fprintln(out)
}

// PrintDryRun describes what comes before the adoption, and what Apply would do.
func (p *Plan) PrintDryRun(out io.Writer) {
	fmt.Fprintf(out, "The configuration would be:\n\n%s\n\n", indent(strings.Split(strings.TrimSpace(string(p.text)), "\n")))
	if commands := p.stopCommands(); len(commands) > 0 {
		fmt.Fprintf(out, "Before the adoption, stop the control plane. With several hosts and kubeadm's own etcd, stop it on all of them:\n\n%s\n\n", indent(commands))
	}
	if p.Running != nil {
		cause, _, _ := strings.Cut(p.Running.Error(), ";")
		fmt.Fprintf(out, "As things are, the adoption would be refused: %s.\n\n", cause)
	}
	fmt.Fprintln(out, "Nothing was written. Without --dry-run, the steps are:")
	for _, s := range append(p.clusterSteps(), p.configStep()) {
		fmt.Fprintf(out, "[%s] %s\n", s.name, s.summary)
	}
}

// PrintNextSteps describes what comes after the adoption. applied is false for a dry run.
func (p *Plan) PrintNextSteps(out io.Writer, applied bool) {
	start := []string{shell.Join("master", "start", "--data-dir", string(p.Dir), "--config", p.Output)}
	stop := "# stop master"
	if p.Output == packagedConfig && p.Dir == packagedDataDir {
		start, stop = []string{"systemctl enable --now master", "master wait"}, "systemctl disable --now master"
	}
	if live := liveFiles(p.pods.all()...); applied && len(live) > 0 {
		fmt.Fprintf(out, "\nThe kubelet would start the old programs again, so first move their manifests away:\n\n%s\n", indent(p.moveAway(live)))
	}
	fmt.Fprintf(out, "\nThen start master:\n\n%s\n", indent(start))
	if p.data != nil && len(p.data.Members) > 1 {
		var names []string
		for _, member := range p.data.Members {
			names = append(names, member.Name)
		}
		slices.Sort(names)
		fmt.Fprintf(out, "\nThe cluster had the etcd members %s. Adopt only this one. Give each other host a copy of %s with its own\n"+
			"advertiseAddress, and a join file from `master member invite --output FILE` as etcd.joinFile. Then start master there.\n", strings.Join(names, ", "), p.Output)
	}

	lost := "What was written under master is lost"
	if p.source == nil {
		lost = "Nothing is lost"
	}
	back := []string{stop, fmt.Sprintf("mv %s/*.yaml %s", shell.Join(filepath.Join(p.KubeadmDir, stoppedManifests)), shell.Join(filepath.Join(p.KubeadmDir, liveManifests)))}
	if p.source != nil {
		back = append(back, "# then restart every kubelet, and whatever else watches the API")
	}
	fmt.Fprintf(out, "\nTo go back, start the old programs. %s:\n\n%s\n", lost, indent(back))
}

// stopCommands stop the programs whose manifests the kubelet still has. etcd stops last,
// because an API server that has lost its etcd is slow to free its port.
func (p *Plan) stopCommands() []string {
	commands := p.moveAway(liveFiles(p.pods.apiserver, p.pods.controllers, p.pods.scheduler))
	if len(commands) > 0 {
		commands = append(commands, fmt.Sprintf("while ss -Htln sport = :%d | grep -q .; do sleep 1; done", p.config.SecurePort))
	}
	if p.pods.etcd == nil {
		return commands
	}
	commands = append(commands, p.moveAway(liveFiles(p.pods.etcd))...)
	// flock would create a missing file.
	if database := p.etcdDirectory().Database(); userfile.MayExist(database) {
		commands = append(commands, shell.Join("flock", database, "true")+"   # waits until etcd has stopped")
	}
	return commands
}

// liveFiles returns the manifests that the kubelet would run.
func liveFiles(pods ...*staticPod) (files []string) {
	for _, pod := range pods {
		if filepath.Base(filepath.Dir(pod.file)) == liveManifests {
			files = append(files, pod.file)
		}
	}
	return files
}

func (p *Plan) moveAway(files []string) []string {
	if len(files) == 0 {
		return nil
	}
	stopped := filepath.Join(p.KubeadmDir, stoppedManifests)
	return []string{shell.Join("mkdir", "-p", stopped) + " && " + shell.Join(slices.Concat([]string{"mv"}, files, []string{stopped})...)}
}

func indent(lines []string) string { return "  " + strings.Join(lines, "\n  ") }
