package egress

import (
	"context"
	"errors"
	"net"
	"testing"
	"testing/synctest"
)

func hang(ctx context.Context, _, _ string) (net.Conn, error) {
	<-ctx.Done()
	return nil, ctx.Err()
}

func failWith(err error) func(context.Context, string, string) (net.Conn, error) {
	return func(context.Context, string, string) (net.Conn, error) { return nil, err }
}

// dialAcross changes the route while a dial hangs, and returns how that dial ends.
func dialAcross(t *testing.T, r *Route, change func()) error {
	ended := make(chan error)
	go func() {
		_, err := r.Dial(t.Context(), "tcp", "node:10250")
		ended <- err
	}()
	synctest.Wait()
	change()
	return <-ended
}

func TestAHangingDialMovesToTheNewPath(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		reached := errors.New("the new path was dialled")
		r := newRoute(hang)
		if err := dialAcross(t, r, func() { r.UseTunnel(failWith(reached)) }); !errors.Is(err, reached) || r.Problem() != nil {
			t.Errorf("when an agent appears, the dial gets %v, and the problem is %v", err, r.Problem())
		}
		r = newRoute(failWith(reached))
		r.UseTunnel(hang)
		if err := dialAcross(t, r, func() { r.UseDirect(ErrNoAgent) }); !errors.Is(err, reached) || !errors.Is(r.Problem(), ErrNoAgent) {
			t.Errorf("when the last agent leaves, the dial gets %v, and the problem is %v", err, r.Problem())
		}
	})
}

func TestAnAgentsFailureIsNotRetriedDirectly(t *testing.T) {
	refused := errors.New("connection refused")
	r := newRoute(failWith(errors.New("it was dialled directly")))
	r.UseTunnel(failWith(refused))
	if _, err := r.Dial(t.Context(), "tcp", "node:10250"); !errors.Is(err, refused) {
		t.Errorf("the dial gets %v", err)
	}
}
