package hosts

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"regexp"
	"runtime"
	"sync"
	"testing"

	"github.com/master/master/test/harness"
)

const (
	registryAddress = Gateway + ":5000"

	manifestType = "application/vnd.oci.image.manifest.v1+json"
	configType   = "application/vnd.oci.image.config.v1+json"
	layerType    = "application/vnd.oci.image.layer.v1.tar"
)

var pullPath = regexp.MustCompile(`^/v2/(.+)/(?:manifests|blobs)/([^/]+)$`)

// registry is the part of an OCI registry that a pull needs. The nodes use it as
// their mirror of every other registry, so manifests keep their images' names.
type registry struct {
	dir string
	// blobs maps digests, and the names of images, to a blob.
	blobs sync.Map
}

type blob struct {
	MediaType string `json:"mediaType"`
	Digest    string `json:"digest"`
	Size      int64  `json:"size"`
	file      string
}

type imageManifest struct {
	SchemaVersion int    `json:"schemaVersion"`
	MediaType     string `json:"mediaType"`
	Config        blob   `json:"config"`
	Layers        []blob `json:"layers"`
}

type imageConfig struct {
	OS           string `json:"os"`
	Architecture string `json:"architecture"`
	Process      struct {
		Entrypoint, Cmd, Env []string
		User, WorkingDir     string
		Labels               map[string]string
	} `json:"config"`
	RootFS struct {
		Type   string   `json:"type"`
		Layers []string `json:"diff_ids"`
	} `json:"rootfs"`
}

var baseLayer = sync.OnceValues(func() (blob, error) { return describe(layerType, cache+"/base.tar") })

func describe(mediaType, path string) (blob, error) {
	file, err := os.Open(path)
	if err != nil {
		return blob{}, err
	}
	defer file.Close()
	hash := sha256.New()
	size, err := io.Copy(hash, file)
	return blob{mediaType, fmt.Sprintf("sha256:%x", hash.Sum(nil)), size, path}, err
}

func serveRegistry(t testing.TB, listener net.Listener) *registry {
	r := &registry{dir: t.TempDir()}
	server := &http.Server{Handler: http.HandlerFunc(r.serve)}
	var serving sync.WaitGroup
	serving.Go(func() { _ = server.Serve(listener) }) // it ends when it is closed
	t.Cleanup(func() {
		server.Close()
		serving.Wait()
	})
	return r
}

func (r *registry) serve(w http.ResponseWriter, request *http.Request) {
	if match := pullPath.FindStringSubmatch(request.URL.Path); match != nil {
		// containerd tells a mirror which registry it stands for.
		name := request.URL.Query().Get("ns") + "/" + match[1] + ":" + match[2]
		for _, key := range []string{match[2], name} {
			if found, ok := r.blobs.Load(key); ok {
				b := found.(blob)
				w.Header().Set("Content-Type", b.MediaType)
				w.Header().Set("Docker-Content-Digest", b.Digest)
				http.ServeFile(w, request, b.file)
				return
			}
		}
	}
	http.NotFound(w, request)
}

// Publish builds images, which every node of the network can then pull.
func (r *registry) Publish(t testing.TB, images ...Image) {
	t.Helper()
	base, err := baseLayer()
	harness.Must(t, err)
	r.blobs.Store(base.Digest, base)
	for _, image := range images {
		layer := r.add(t, layerType, image.writeLayer)
		config := imageConfig{OS: "linux", Architecture: runtime.GOARCH}
		config.RootFS.Type, config.RootFS.Layers = "layers", []string{base.Digest, layer.Digest}
		process := &config.Process
		process.Entrypoint, process.Cmd, process.Env = image.Entrypoint, image.Cmd, []string{searchPath}
		process.User, process.WorkingDir = image.User, image.WorkingDir
		// The label gives each name an image ID of its own, so that a pod reports the name that it asked for.
		process.Labels = map[string]string{"name": image.Name}

		manifest := imageManifest{SchemaVersion: 2, MediaType: manifestType, Layers: []blob{base, layer}}
		manifest.Config = r.add(t, configType, func(w io.Writer) error { return json.NewEncoder(w).Encode(config) })
		r.blobs.Store(image.Name, r.add(t, manifestType, func(w io.Writer) error { return json.NewEncoder(w).Encode(manifest) }))
	}
}

func (r *registry) add(t testing.TB, mediaType string, write func(io.Writer) error) blob {
	t.Helper()
	file, err := os.CreateTemp(r.dir, "")
	harness.Must(t, err)
	defer file.Close()
	harness.Must(t, write(file))
	b, err := describe(mediaType, file.Name())
	harness.Must(t, err)
	r.blobs.Store(b.Digest, b)
	return b
}
