package adopt

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	utilversion "k8s.io/apimachinery/pkg/util/version"
	"k8s.io/kubernetes/third_party/forked/golang/expansion"
	"sigs.k8s.io/yaml"

	"github.com/master/master/internal/files/userfile"
	"github.com/master/master/internal/storage/datadir"
	"github.com/master/master/internal/upstream/version"
	"github.com/master/master/pkg/config"
)

const (
	usualKubeadmDir = "/etc/kubernetes"
	// The kubelet runs the manifests in liveManifests. The operator stops one by moving
	// it to stoppedManifests.
	liveManifests    = "manifests"
	stoppedManifests = "manifests.stopped"
)

// staticPod is the manifest of one of kubeadm's programs.
type staticPod struct {
	program, file string
	container     corev1.Container
	sidecars      []string
	// mounts maps paths in the container to paths on the host.
	mounts map[string]string
	// args are the flags that have yet to be carried over or left out. Their paths are the host's.
	args config.Args
}

// staticPods are a control plane. etcd is nil if it has no manifest.
type staticPods struct{ etcd, apiserver, controllers, scheduler *staticPod }

func (s staticPods) all() []*staticPod {
	return slices.DeleteFunc([]*staticPod{s.etcd, s.apiserver, s.controllers, s.scheduler}, func(pod *staticPod) bool { return pod == nil })
}

func (p *Plan) readManifests() (err error) {
	for _, wanted := range []struct {
		program string
		pod     **staticPod
	}{{"kube-apiserver", &p.pods.apiserver}, {"kube-controller-manager", &p.pods.controllers}, {"kube-scheduler", &p.pods.scheduler}} {
		if *wanted.pod, err = readStaticPod(p.KubeadmDir, wanted.program); err != nil {
			return err
		} else if *wanted.pod == nil {
			return fmt.Errorf("%s.yaml is in neither %s nor %s; name kubeadm's directory on a control-plane host, usually %s, and put its manifests in one of those two folders",
				wanted.program, filepath.Join(p.KubeadmDir, liveManifests), filepath.Join(p.KubeadmDir, stoppedManifests), usualKubeadmDir)
		}
	}
	p.pods.etcd, err = readStaticPod(p.KubeadmDir, "etcd")
	return err
}

// readStaticPod returns nil if the program has no manifest.
func readStaticPod(dir, program string) (*staticPod, error) {
	for _, folder := range []string{liveManifests, stoppedManifests} {
		file := filepath.Join(dir, folder, program+".yaml")
		if _, err := os.Stat(file); errors.Is(err, fs.ErrNotExist) {
			continue
		} else if errors.Is(err, fs.ErrPermission) {
			return nil, fmt.Errorf("%w; run this as root", err)
		}
		text, err := userfile.ReadJSON(file)
		if err != nil {
			return nil, err
		}
		var manifest corev1.Pod
		if err := yaml.Unmarshal(text, &manifest); err != nil {
			return nil, fmt.Errorf("%s is not a Pod: %w", file, err)
		}
		pod := &staticPod{program: program, file: file, mounts: map[string]string{}}
		if err := pod.read(manifest.Spec, dir); err != nil {
			return nil, fmt.Errorf("%s: %w", file, err)
		}
		return pod, nil
	}
	return nil, nil
}

func (s *staticPod) read(spec corev1.PodSpec, dir string) error {
	for _, container := range slices.Concat(spec.InitContainers, spec.Containers) {
		if container.Name == s.program {
			s.container = container
		} else {
			s.sidecars = append(s.sidecars, container.Name)
		}
	}
	if s.container.Name == "" {
		return fmt.Errorf("it has no container named %s, as kubeadm's manifest has", s.program)
	}
	for _, mount := range s.container.VolumeMounts {
		for _, volume := range spec.Volumes {
			if volume.Name == mount.Name && volume.HostPath != nil {
				s.mounts[filepath.Clean(mount.MountPath)] = filepath.Join(volume.HostPath.Path, mount.SubPath)
			}
		}
	}
	if command := s.container.Command; len(command) > 0 && slices.Contains([]string{"sh", "bash", "dash", "ash"}, filepath.Base(command[0])) {
		return fmt.Errorf("its command is %s; list %s and then its flags, with no shell around them", command[0], s.program)
	}
	words := s.words()
	for i := 0; i < len(words); i++ {
		word := words[i]
		if !strings.HasPrefix(word, "-") {
			return fmt.Errorf("word %d of its command is not a flag; write each one as --NAME=VALUE", i+2)
		}
		if !strings.Contains(word, "=") && i+1 < len(words) && !strings.HasPrefix(words[i+1], "-") {
			i++
			word += "=" + words[i]
		}
		arg, err := config.ParseArg(word, "")
		if err != nil {
			return err
		}
		arg.Origin, arg.Value = s.file+" --"+arg.Name, s.onHost(arg, dir)
		s.args = append(s.args, arg)
	}
	return nil
}

// words returns the program's arguments, with variables expanded as the kubelet does it.
func (s *staticPod) words() []string {
	variables := map[string]string{}
	expand := expansion.MappingFuncFor(variables)
	for _, variable := range s.container.Env {
		if variable.ValueFrom == nil {
			variables[variable.Name] = expansion.Expand(variable.Value, expand)
		}
	}
	var words []string
	for _, word := range slices.Concat(s.container.Command[min(1, len(s.container.Command)):], s.container.Args) {
		words = append(words, expansion.Expand(word, expand))
	}
	return words
}

// onHost returns a flag's value, with each path in the container replaced by the host's.
func (s *staticPod) onHost(arg config.Arg, dir string) string {
	switch {
	case strings.HasSuffix(arg.Name, "-prefix"):
		return arg.Value
	case arg.Name == "tls-sni-cert-key":
		files, names, hasNames := strings.Cut(arg.Value, ":")
		cert, key, _ := strings.Cut(files, ",")
		if files = s.hostPath(cert, dir) + "," + s.hostPath(key, dir); hasNames {
			return files + ":" + names
		}
		return files
	default:
		return s.hostPath(arg.Value, dir)
	}
}

// hostPath follows the innermost mount that holds path. If dir is a copy of kubeadm's
// directory, the result is in the copy.
func (s *staticPod) hostPath(path, dir string) string {
	innermost := ""
	for mount := range s.mounts {
		if _, within := below(mount, path); within && len(mount) > len(innermost) {
			innermost = mount
		}
	}
	if rest, within := below(innermost, path); within {
		path = filepath.Join(s.mounts[innermost], rest)
	}
	if _, inCopy := below(dir, path); !inCopy {
		if rest, within := below(usualKubeadmDir, path); within {
			return filepath.Join(dir, rest)
		}
	}
	return path
}

// below returns path relative to dir, and reports whether it is dir or is inside it.
func below(dir, path string) (rest string, within bool) {
	rest, err := filepath.Rel(dir, path)
	return rest, err == nil && filepath.IsAbs(path) && filepath.IsLocal(rest)
}

// value returns the value of a flag, or "" if it is not set.
func (s *staticPod) value(flag string) string {
	arg, _ := s.args.Last(flag)
	return arg.Value
}

// list returns the items of a flag that takes a list.
func (s *staticPod) list(flag string) (items []string) {
	for _, arg := range s.args.Only(flag) {
		items = append(items, strings.FieldsFunc(arg.Value, func(r rune) bool { return r == ',' || r == ' ' })...)
	}
	return items
}

// set gives a flag the value that keeps kubeadm's behaviour.
func (s *staticPod) set(flag, value string) {
	s.args = s.args.Override(config.Args{{Name: flag, Value: value, Origin: s.file + " --" + flag}})
}

// checkVersion reads the version from the API server's image, because that program wrote the data.
func (p *Plan) checkVersion() error {
	api := p.pods.apiserver
	name, _, _ := strings.Cut(api.container.Image, "@")
	_, tag, _ := strings.Cut(filepath.Base(name), ":")
	old, err := utilversion.ParseGeneric(tag)
	if err != nil {
		return fmt.Errorf("%s: the image %q has no version in its tag; add the one that it runs, as in kube-apiserver:%s", api.file, api.container.Image, version.Kubernetes())
	}
	p.version = "v" + old.String()
	own := utilversion.MustParseGeneric(version.Kubernetes())
	upgrade, err := datadir.CheckUpgrade(p.version, version.Kubernetes())
	if err != nil {
		remedy := "use a newer master"
		if old.LessThan(own) {
			remedy = "first upgrade it with `kubeadm upgrade`"
		}
		return fmt.Errorf("the cluster runs Kubernetes %s, and this master adopts only v%d.%d and v%[2]d.%[4]d; %[5]s", p.version, own.Major(), own.Minor()-1, own.Minor(), remedy)
	}
	if upgrade {
		p.note("The first start upgrades the control plane from Kubernetes %s to %s.", p.version, version.Kubernetes())
	}
	return nil
}
