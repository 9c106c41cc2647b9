package controllers

import (
	"context"
	"testing"

	"github.com/master/master/internal/upstream/exits"
)

type quitter struct{}

func (quitter) Name() string        { return "quitter" }
func (quitter) Run(context.Context) {}

func TestAControllerThatReturnsFailsItsAttempt(t *testing.T) {
	exits.Install()
	ctx, fail := context.WithCancelCause(t.Context())
	scope := exits.NewScope(ctx, Name, fail)
	defer scope.Close()
	<-scope.Go(func(ctx context.Context) error {
		guarded{quitter{}}.Run(ctx)
		return nil
	})
	if cause := context.Cause(ctx); cause == nil || cause.Error() != "quitter stopped by itself" {
		t.Errorf("the attempt ended with %v", cause)
	}
}
