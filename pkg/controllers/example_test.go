package controllers_test

import (
	"context"
	"fmt"
	"log"
	"time"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/klog/v2"

	"github.com/master/master/pkg/config"
	"github.com/master/master/pkg/controllers"
)

// nodeCounter logs the number of nodes. It reads the cache that upstream's
// controllers have filled, so it costs the API server nothing.
var nodeCounter = controllers.Controller{
	Name: "node-counter",
	New: func(_ context.Context, shared controllers.Context) (func(context.Context) error, error) {
		nodes := shared.Informers.Core().V1().Nodes().Lister()
		return func(ctx context.Context) error {
			return wait.PollUntilContextCancel(ctx, time.Minute, false, func(ctx context.Context) (bool, error) {
				all, err := nodes.List(labels.Everything())
				klog.FromContext(ctx).Info("Counted the nodes", "count", len(all))
				return false, err
			})
		}, nil
	},
}

// This puts an added controller and one of upstream's in a group with its own Lease.
//
// Most programs only pass their controllers in start.Options.Controllers, and
// leave the groups to the configuration file.
func Example() {
	components, err := controllers.New(controllers.Options{
		Added: []controllers.Controller{nodeCounter},
		Controllers: config.Controllers{
			Groups: []config.ControllerGroup{{Name: "extras", Controllers: []string{"node-counter", "cronjob"}}},
		},
	})
	if err != nil {
		log.Fatal(err)
	}
	for _, component := range components {
		plan, err := component.Configure()
		if err != nil {
			log.Fatal(err)
		}
		lease, _ := plan.Settings.Last("leader-elect-resource-name")
		fmt.Println(component.Name, "holds", lease.Value)
	}
	// Output:
	// controllers holds kube-controller-manager
	// controllers-extras holds master-controllers-extras
}
