//go:build system

package conformance

import (
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	imageutils "k8s.io/kubernetes/test/utils/image"

	"github.com/master/master/test/harness"
	"github.com/master/master/test/hosts"
)

const nginxConfig = `daemon off;
error_log stderr;
events {}
http {
	server {
		listen 80;
		root /usr/share/nginx/html;
	}
}
`

// suiteImages stand in for the published images that the suite uses, under the same names.
func suiteImages(t *testing.T) (images []hosts.Image) {
	add := func(id imageutils.ImageID, image hosts.Image) {
		image.Name = imageutils.GetE2EImage(id)
		images = append(images, image)
	}
	add(imageutils.Agnhost, agnhost(t, "pause"))
	add(imageutils.AgnhostPrev, agnhost(t, "pause"))
	add(imageutils.Nautilus, webServer(t, "nautilus"))
	kitten := webServer(t, "kitten")
	// The image-volume test looks for these words in this file.
	kitten.Texts = map[string]string{"/etc/os-release": "NAME=\"A stand-in for Alpine Linux\"\n"}
	add(imageutils.Kitten, kitten)

	add(imageutils.BusyBox, hosts.Image{Links: busyboxLinks(t), Cmd: []string{"sh"}})
	add(imageutils.GlibcDnsTesting, hosts.Image{Cmd: []string{"bash"}})
	nginx := hosts.Image{Texts: map[string]string{"/etc/nginx/nginx.conf": nginxConfig}, Cmd: []string{"nginx"}}
	add(imageutils.Nginx, nginx)
	add(imageutils.NginxNew, nginx)

	add(imageutils.Nonewprivs, hosts.Image{Files: map[string]string{"/usr/local/bin/nnp": setuidProgram(t)}, Cmd: []string{"nnp"}})
	add(imageutils.Etcd, hosts.Image{Files: map[string]string{"/usr/local/bin/etcd": harness.Build(t, harness.StockEtcd)}})
	add(imageutils.APIServer, hosts.Image{
		Files:      map[string]string{"/sample-apiserver": hosts.Program{Package: "k8s.io/sample-apiserver"}.Build(t)},
		Entrypoint: []string{"/sample-apiserver"},
	})
	return images
}

func agnhost(t *testing.T, subcommand string) hosts.Image {
	porter := hosts.KubernetesSource(t, "test/images/agnhost/porter")
	return hosts.Image{
		Files: map[string]string{
			"/agnhost":       hosts.Program{Package: "k8s.io/kubernetes/test/images/agnhost"}.Build(t),
			"/localhost.crt": filepath.Join(porter, "localhost.crt"),
			"/localhost.key": filepath.Join(porter, "localhost.key"),
		},
		Links:      map[string]string{"/agnhost-2": "agnhost", "/usr/bin/sh": "bash", "/usr/bin/wget": "busybox"},
		Entrypoint: []string{"/agnhost"}, Cmd: []string{subcommand},
	}
}

func webServer(t *testing.T, animal string) hosts.Image {
	image := agnhost(t, "test-webserver")
	image.Files["/"] = hosts.KubernetesSource(t, "test/images/"+animal+"/html")
	return image
}

// busyboxLinks makes every command busybox's, except the shell. Debian's build
// of that drops variables whose names have a dash, and the suite sets some.
func busyboxLinks(t *testing.T) map[string]string {
	commands, err := exec.Command(hosts.DebianRoot+"/usr/bin/busybox", "--list").Output()
	harness.Must(t, err)
	links := map[string]string{}
	for command := range strings.FieldsSeq(string(commands)) {
		links["/usr/bin/"+command] = "busybox"
	}
	delete(links, "/usr/bin/busybox")
	links["/usr/bin/sh"] = "bash"
	return links
}

// setuidProgram returns a copy of the program that prints its effective user, in a directory that only root can enter.
func setuidProgram(t *testing.T) string {
	program, err := os.ReadFile(hosts.Program{Package: "k8s.io/kubernetes/test/images/nonewprivs"}.Build(t))
	harness.Must(t, err)
	path := harness.WriteFile(t, filepath.Join(t.TempDir(), "private", "nnp"), string(program))
	harness.Must(t, os.Chmod(path, fs.ModeSetuid|0o700))
	return path
}
