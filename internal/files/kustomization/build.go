package kustomization

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"runtime"
	"strings"
	"sync"
	"time"

	"sigs.k8s.io/kustomize/api/krusty"
	"sigs.k8s.io/kustomize/kyaml/openapi"

	"github.com/master/master/internal/upstream/exits"
)

const buildTimeout = 2 * time.Minute

var (
	// building serializes builds, because kustomize keeps its OpenAPI schema in a global.
	building sync.Mutex

	errCrashed = errors.New("kustomize crashed")
)

func (s *survey) build(ctx context.Context, top *folder) ([][]byte, error) {
	objects, err := exits.Call(ctx, exits.Current().Component(), buildTimeout, func(ctx context.Context) ([][]byte, error) {
		building.Lock()
		defer building.Unlock()
		if ctx.Err() != nil {
			return nil, ctx.Err()
		}
		objects, err := run(s.copies, top.dir)
		if err != nil {
			return nil, explain(err, top.dir)
		}
		return objects, nil
	})
	if err != nil {
		return nil, fmt.Errorf("%s: %w", top.file, err)
	}
	return objects, nil
}

func run(files copies, dir string) (objects [][]byte, err error) {
	// One kustomization's schema must not reach the next, and the built-in one is large.
	defer openapi.ResetOpenAPI()
	defer log.SetOutput(log.Writer())
	log.SetOutput(fatalGuard{log.Writer()})
	defer func() {
		// The panic's value is dropped, because it may quote a Secret.
		if recover() != nil {
			objects, err = nil, errCrashed
		}
	}()
	built, err := krusty.MakeKustomizer(krusty.MakeDefaultOptions()).Run(files, dir)
	if err != nil {
		return nil, err
	}
	for _, resource := range built.Resources() {
		object, err := resource.MarshalJSON()
		if err != nil {
			return nil, err
		}
		objects = append(objects, object)
	}
	return objects, nil
}

// fatalGuard is an output for package log that turns kustomize's log.Fatal into a panic.
// Some manifests, such as a merged ConfigMap with an empty key, would end the process.
type fatalGuard struct{ next io.Writer }

func (g fatalGuard) Write(line []byte) (int, error) {
	var callers [8]uintptr
	frames := runtime.CallersFrames(callers[:runtime.Callers(2, callers[:])])
	for frame, more := frames.Next(); more; {
		fatal := strings.HasPrefix(frame.Function, "log.Fatal")
		if frame, more = frames.Next(); fatal && strings.HasPrefix(frame.Function, "sigs.k8s.io/kustomize/") {
			panic(errCrashed)
		}
	}
	return g.next.Write(line)
}
