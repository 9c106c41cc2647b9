//go:build system

package system

import (
	"archive/tar"
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/master/master/test/harness"
)

const (
	probeProgram = "github.com/master/master/test/system/probe"
	probeImage   = "example.test/probe:1"
)

var linkedLibrary = regexp.MustCompile(`(/\S+) \(0x`)

// buildNodeImage writes an archive of one image, made of this host's files, so
// that nothing is pulled. It is the sandbox, the application and kube-proxy.
func buildNodeImage(t *testing.T, path string, names ...string) {
	// The files are keyed by their paths in the image.
	files := map[string]string{
		"/probe":                    harness.Build(t, probeProgram),
		"/usr/local/bin/kube-proxy": requireProgram(t, "kube-proxy"),
		"/etc/protocols":            "/etc/protocols",
	}
	for _, name := range []string{"iptables", "iptables-save", "iptables-restore"} {
		files["/usr/local/bin/"+name] = requireProgram(t, name)
	}
	extensions, _ := filepath.Glob("/usr/lib/*/xtables/*.so")
	// ldd fails for the files that are not linked, and lists the others' libraries all the same.
	linked, _ := exec.Command("ldd", slices.AppendSeq(extensions, maps.Values(files))...).Output()
	for _, match := range linkedLibrary.FindAllStringSubmatch(string(linked), -1) {
		files[match[1]] = match[1]
	}
	for _, extension := range extensions {
		files[extension] = extension
	}
	contents := map[string][]byte{}
	for name, source := range files {
		content, err := os.ReadFile(source)
		harness.Must(t, err)
		contents[strings.TrimPrefix(name, "/")] = content
	}

	layer := tarOfFiles(t, contents)
	tags, err := json.Marshal(names)
	harness.Must(t, err)
	harness.Must(t, os.WriteFile(path, tarOfFiles(t, map[string][]byte{
		"layer.tar":     layer,
		"manifest.json": fmt.Appendf(nil, `[{"Config": "config.json", "Layers": ["layer.tar"], "RepoTags": %s}]`, tags),
		"config.json": fmt.Appendf(nil, `{"os": "linux", "architecture": %q, "config": {"Entrypoint": ["/probe"], "Env": ["PATH=/usr/local/bin"]},
			"rootfs": {"type": "layers", "diff_ids": ["sha256:%x"]}}`, runtime.GOARCH, sha256.Sum256(layer)),
	}), 0o600))
}

func tarOfFiles(t *testing.T, files map[string][]byte) []byte {
	var archive bytes.Buffer
	writer := tar.NewWriter(&archive)
	for name, content := range files {
		harness.Must(t, writer.WriteHeader(&tar.Header{Name: name, Mode: 0o755, Size: int64(len(content))}))
		_, err := writer.Write(content)
		harness.Must(t, err)
	}
	harness.Must(t, writer.Close())
	return archive.Bytes()
}
