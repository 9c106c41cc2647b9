// Command embed is master with scheduler plugins and a component of its own.
//
//	go run ./examples/embed --config examples/embed/master.yaml --data-dir /tmp/embed
package main

import (
	"context"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	frameworkruntime "k8s.io/kubernetes/pkg/scheduler/framework/runtime"

	"github.com/master/master/pkg/component"
	"github.com/master/master/pkg/config"
	"github.com/master/master/pkg/start"
)

// places are the levels of a node's location. Each has a node label and a scheduler plugin.
var places = []string{"Site", "Room", "Row", "Rack", "Shelf"}

func main() {
	if err := run(); err != nil {
		fmt.Fprintln(os.Stderr, "embed:", err)
		os.Exit(1)
	}
}

func run() error {
	file := flag.String("config", "master.yaml", "a MasterConfig file")
	dataDir := flag.String("data-dir", "", "the data directory")
	flag.Parse()

	plugins := frameworkruntime.Registry{previewName: newPreview}
	for _, place := range places {
		plugins[place] = newPlacePlugin(place)
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	return start.Run(ctx, start.Options{
		DataDir:          *dataDir,
		Config:           func() (*config.Config, error) { return config.Load(*file) },
		SchedulerPlugins: plugins,
		Components:       []component.Component{surveyor()},
	})
}
