package start_test

import (
	"context"
	"fmt"
	"io"
	"net"
	"os"
	"time"

	"github.com/master/master/pkg/component"
	"github.com/master/master/pkg/config"
	"github.com/master/master/pkg/scheduler"
	"github.com/master/master/pkg/start"
)

// This is a complete program with master's commands and a component of its own.
func ExampleMain() {
	idler := component.Component{Name: "idler", Configure: func() (component.Plan, error) {
		return component.Plan{Run: func(ctx context.Context, attempt component.Attempt) error {
			return attempt.Lead(ctx, func(ctx context.Context, ready func()) error {
				ready()
				<-ctx.Done()
				return nil
			})
		}}, nil
	}}
	os.Exit(start.Main(start.Extensions{Components: []component.Component{idler}}))
}

// This runs a whole control plane, with a scheduler that is configured in code,
// and stops it once it is ready.
func ExampleRun() {
	dir, err := os.MkdirTemp("", "example")
	if err != nil {
		panic(err)
	}
	defer os.RemoveAll(dir)
	cfg := config.Default()
	cfg.SecurePort, cfg.StatusPort = twoFreePorts()

	ctx, stop := context.WithTimeout(context.Background(), 2*time.Minute)
	defer stop()
	err = start.Run(ctx, start.Options{
		DataDir:    dir,
		Config:     func() (*config.Config, error) { return cfg, nil },
		Components: []component.Component{scheduler.New(scheduler.Options{Scheduler: config.Scheduler{SharedGPU: true}})},
		Log:        io.Discard,
		OnReady: func() {
			fmt.Println("ready")
			stop()
		},
	})
	fmt.Println("stopped:", err)
	// Output:
	// ready
	// stopped: <nil>
}

func twoFreePorts() (first, second int) {
	var ports [2]int
	for i := range ports {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			panic(err)
		}
		defer listener.Close()
		ports[i] = listener.Addr().(*net.TCPAddr).Port
	}
	return ports[0], ports[1]
}
