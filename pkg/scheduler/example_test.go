package scheduler_test

import (
	"context"
	"fmt"
	"log"

	"github.com/master/master/pkg/config"
	"github.com/master/master/pkg/scheduler"
)

// This configures the scheduler in code, and checks it without a cluster. Passing
// the component in start.Options.Components would run it in place of the built-in one.
func Example() {
	component := scheduler.New(scheduler.Options{Scheduler: config.Scheduler{
		Args: config.Args{{Name: "leader-elect-resource-name", Value: "batch-scheduler"}},
	}})
	plan, err := component.Configure()
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(component.Name, component.User, plan.Settings)
	fmt.Println("mistakes:", plan.Verify(context.Background()))
	// Output:
	// scheduler system:kube-scheduler [--leader-elect-resource-name=batch-scheduler]
	// mistakes: <nil>
}
