package metrics

import (
	"sync"

	"github.com/master/master/internal/upstream/collectors"
	"github.com/master/master/internal/upstream/exits"
)

// attempts is global because upstream's metrics registry is global.
var attempts = struct {
	sync.Mutex
	// runners holds the component that last ran each of upstream's controllers.
	runners map[string]string
	// ended counts each component's ended attempts.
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
		// An abandoned attempt must not reset the gauges of the attempt that replaced it.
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

// forget resets the gauges of a component whose attempt has ended. It skips gauges that
// count goroutines or requests in flight, such as the API server's, because work that
// outlives the attempt still decrements them.
func forget(component string) {
	collectors.Forget(component, func(family string) bool {
		if controller, found := controllerOf(family); found {
			runner := runnerOf(controller)
			return runner == component || runner == "" && component == controllers
		}
		return component == scheduler && hasPrefix(family, "scheduler_") && family != "scheduler_goroutines"
	})
}
