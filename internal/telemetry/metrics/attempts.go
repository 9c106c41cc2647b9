package metrics

import (
	"sync"

	"github.com/master/master/internal/upstream/collectors"
	"github.com/master/master/internal/upstream/exits"
)

// Upstream's registry is the process's, and so are these.
var attempts = struct {
	sync.Mutex
	// runners holds the component that last ran each of upstream's controllers.
	runners map[string]string
	// ended counts each component's attempts that have been forgotten.
	ended map[string]int
}{runners: map[string]string{}, ended: map[string]int{}}

// NoteController puts a controller's families in the view of the calling component.
func NoteController(controller string) {
	component := exits.Current().Component()
	attempts.Lock()
	defer attempts.Unlock()
	attempts.runners[controller] = component
}

func runnerOf(controller string) string {
	attempts.Lock()
	defer attempts.Unlock()
	return attempts.runners[controller]
}

// BeginControllers returns a function to call when the calling component's
// controllers have stopped, before another set may take them over.
func BeginControllers() (end func()) {
	component := exits.Current().Component()
	began := endedAttempts(component)
	return func() {
		// An attempt that was left behind must not wipe its successor's gauges.
		if endedAttempts(component) == began {
			forget(component)
		}
	}
}

func endedAttempts(component string) int {
	attempts.Lock()
	defer attempts.Unlock()
	return attempts.ended[component]
}

func endAttempt(component string) {
	attempts.Lock()
	attempts.ended[component]++
	attempts.Unlock()
	forget(component)
}

// forget leaves alone the gauges that count goroutines or requests in flight, as
// the API server's do: those that outlive the attempt still count themselves out.
func forget(component string) {
	collectors.Forget(component, func(family string) bool {
		if controller, found := controllerOf(family); found {
			runner := runnerOf(controller)
			return runner == component || runner == "" && component == controllers
		}
		return component == scheduler && hasPrefix(family, "scheduler_") && family != "scheduler_goroutines"
	})
}
