package monitor

import (
	"context"
	"time"

	"github.com/master/master/internal/telemetry/leaders"
	"github.com/master/master/pkg/controllers"
)

// EssentialLeaders reads who leads the scheduler, the controllers and each controller
// group. The keys are the names of their ComponentStatuses.
func (m *Monitor) EssentialLeaders(ctx context.Context) map[string]leaders.Leader {
	began := time.Now()
	m.Leaders.Refresh(ctx)
	found := map[string]leaders.Leader{}
	for _, leader := range m.Leaders.Leaders(m.state.Statuses(), began) {
		switch c, _ := m.state.Spec().Catalog.Find(leader.Component); {
		case c.Name == controllers.Name:
			found["controller-manager"] = leader
		case isEssential(c):
			found[c.Name] = leader
		}
	}
	return found
}
