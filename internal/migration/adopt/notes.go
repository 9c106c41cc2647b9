package adopt

import (
	"bytes"
	"maps"
	"slices"
	"strings"

	"github.com/master/master/internal/files/systemd"
	"github.com/master/master/internal/files/userfile"
	"github.com/master/master/internal/scheduling/profiles"
	"github.com/master/master/internal/upstream/flags"
)

// noteDifferences records what the operator should know or do, and the flags do not show.
func (p *Plan) noteDifferences() {
	cfg, api := p.config, p.pods.apiserver
	p.note("kubeadm's one CA signs for both servers and clients. A new master has a CA for each.")
	switch {
	case p.keys.encryption != nil:
		p.note("The encryption configuration is now %s. Make later changes there.", p.store().EncryptionConfig())
	case p.source != nil:
		p.note("master encrypts Secrets as they are written. To encrypt the existing ones, run `master kubectl get secrets -A -o json | master kubectl replace -f -`.")
	}
	if !slices.Contains(slices.Concat(api.list("enable-admission-plugins"), api.list("disable-admission-plugins")), "NodeRestriction") {
		p.note("master turns on the admission plugin NodeRestriction, which was off. To keep it off, add it to disable-admission-plugins.")
	}
	if log := api.value("audit-log-path"); slices.ContainsFunc(systemd.ProtectedDirs, func(dir string) bool { _, within := below(dir, log); return within }) {
		p.note("master's packaged unit cannot write the audit log %s. Move it below /var/log, or add its folder to the unit's ReadWritePaths.", log)
	}
	if file, err := profiles.ReadFile(p.pods.scheduler.value("config")); err == nil && file.ClientConnection.Kubeconfig != "" {
		p.note("The scheduler still uses %s, whose certificate master does not renew. Once you will not go back, remove clientConnection.kubeconfig from %s.",
			file.ClientConnection.Kubeconfig, p.pods.scheduler.value("config"))
	}

	inUse := []string{string(cfg.Etcd.CAFile), string(cfg.Etcd.CertFile), string(cfg.Etcd.KeyFile)}
	for _, pod := range p.pods.all() {
		for _, file := range flags.Files(pod.args) {
			inUse = append(inUse, file)
			p.noteMountedPaths(pod, file, file)
		}
		for _, name := range pod.sidecars {
			p.note("master does not run the container %s of %s. Give it a pod or a unit of its own.", name, pod.file)
		}
		for _, variable := range pod.container.Env {
			p.note("The variable %s of %s is not carried over. If it is needed, set it with `systemctl edit master`.", variable.Name, pod.file)
		}
	}
	inUse = slices.DeleteFunc(inUse, func(file string) bool { _, within := below(p.KubeadmDir, file); return !within })
	if slices.Sort(inUse); len(inUse) > 0 {
		p.note("master goes on reading these files, so keep them: %s.", strings.Join(slices.Compact(inUse), ", "))
	}
}

// noteMountedPaths warns of a path inside a file that is right only in the container.
// The operator should correct it in the file that master reads, which may be a copy.
func (p *Plan) noteMountedPaths(pod *staticPod, file, readByMaster string) {
	text, _ := userfile.ReadInput(file) // it has been validated
	for _, mount := range slices.Sorted(maps.Keys(pod.mounts)) {
		if onHost := pod.mounts[mount]; onHost != mount && bytes.Contains(text, []byte(mount)) {
			p.note("%s mentions %s, which is %s outside the container. Correct that before you start master.", readByMaster, mount, onHost)
		}
	}
}
