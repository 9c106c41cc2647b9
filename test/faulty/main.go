// Command faulty is master with a component, a controller, a scheduler plugin and a
// client transport that fail on request. A test requests a fault by creating a file,
// named for the place and holding the kind, in the directory $FAULTS.
package main

import (
	"context"
	"errors"
	"os"
	"path/filepath"

	"k8s.io/klog/v2"
	frameworkruntime "k8s.io/kubernetes/pkg/scheduler/framework/runtime"

	"github.com/master/master/pkg/component"
	"github.com/master/master/pkg/controllers"
	"github.com/master/master/pkg/start"
)

func main() {
	os.Exit(start.Main(start.Extensions{
		Components:       []component.Component{writer},
		SchedulerPlugins: frameworkruntime.Registry{pluginName: newPlugin},
		Controllers:      []controllers.Controller{labeller},
	}))
}

// requested takes the fault that is waiting at a place, if any.
func requested(place string) (kind string) {
	path := filepath.Join(os.Getenv("FAULTS"), place)
	content, err := os.ReadFile(path)
	if err != nil || os.Remove(path) != nil {
		return ""
	}
	return string(content)
}

// strike carries out the fault that is requested at a place, if any.
func strike(place string) error {
	message := "injected at " + place
	switch requested(place) {
	case "error":
		return errors.New(message)
	case "panic":
		panic(message)
	case "fatal":
		klog.Fatal(message)
	case "hang":
		select {}
	}
	return nil
}

// stall waits until ctx ends, if any fault is requested at a place.
func stall(ctx context.Context, place string) error {
	if requested(place) == "" {
		return nil
	}
	<-ctx.Done()
	return ctx.Err()
}
