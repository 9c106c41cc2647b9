package start

import (
	frameworkruntime "k8s.io/kubernetes/pkg/scheduler/framework/runtime"

	"github.com/master/master/internal/cli"
	"github.com/master/master/internal/wiring"
	"github.com/master/master/pkg/component"
	"github.com/master/master/pkg/controllers"
)

// Extensions are what a program adds to master.
type Extensions struct {
	// Components run beside the built-in ones, unless the configuration leaves them
	// out. Those from scheduler.New and controllers.New replace the built-in ones.
	Components []component.Component
	// SchedulerPlugins are registered with the built-in scheduler. Its profiles enable them.
	SchedulerPlugins frameworkruntime.Registry
	// Controllers run among the built-in controllers.
	Controllers []controllers.Controller
}

// Main runs the master command in os.Args, and returns the code for os.Exit. Every
// command knows the extensions, so `config validate` checks them, and `split`
// writes a unit that runs this program.
//
// Main handles SIGINT, SIGTERM and SIGHUP. Call it once, from main.
func Main(extensions Extensions) int { return cli.Main(wiring.Extensions(extensions)) }
