package exits_test

import (
	"context"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/klog/v2"

	"github.com/master/master/internal/telemetry/logging"
	"github.com/master/master/internal/upstream/exits"
	"github.com/master/master/pkg/config"
)

func newScope(t *testing.T) (context.Context, *exits.Scope) {
	if err := logging.New(io.Discard, config.Logging{}).Capture(); err != nil {
		t.Fatal(err)
	}
	exits.Install()
	ctx, fail := context.WithCancelCause(t.Context())
	return ctx, exits.NewScope(ctx, "some-component", fail)
}

func TestFaultsFailTheirOwnScope(t *testing.T) {
	for want, fault := range map[string]func(){
		"fatal error: hook failed": func() { klog.Fatalf("hook %s", "failed") },
		"fatal error: no discovery: refused": func() {
			klog.Background().Error(errors.New("refused"), "no discovery")
			klog.FlushAndExit(time.Second, 1)
		},
		"panic: in a worker": func() { wait.Forever(func() { panic("in a worker") }, time.Second) },
	} {
		bystander, _ := newScope(t)
		ctx, scope := newScope(t)
		<-scope.Go(func(ctx context.Context) error {
			go fault()
			<-ctx.Done()
			return nil
		})
		contained, ok := errors.AsType[*exits.Fault](context.Cause(ctx))
		if !ok || contained.Error() != want || !strings.Contains(contained.Stack, "TestFaultsFailTheirOwnScope") || bystander.Err() != nil {
			t.Errorf("want %q with its stack, got %v; bystander %v", want, context.Cause(ctx), bystander.Err())
		}
	}
}

func TestDeadAttemptsFatalSparesItsSuccessor(t *testing.T) {
	_, dead := newScope(t)
	proceed := make(chan struct{})
	ended := dead.Go(func(context.Context) error {
		<-proceed
		klog.Fatal("late")
		return nil
	})
	dead.Close()
	successor, _ := newScope(t)
	close(proceed)
	if err := <-ended; err == nil || successor.Err() != nil {
		t.Errorf("the leftover ended with %v, and its successor with %v", err, successor.Err())
	}
}

func TestHandlersPanicCostsOnlyItsRequest(t *testing.T) {
	ctx, scope := newScope(t)
	err := <-scope.Go(func(context.Context) error {
		server := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {
			defer utilruntime.HandleCrash()
			panic(http.ErrAbortHandler)
		}))
		defer server.Close()
		response, err := http.Get(server.URL)
		if err == nil {
			response.Body.Close()
		}
		return err
	})
	if err == nil || ctx.Err() != nil {
		t.Errorf("the request ended with %v, and the attempt with %v", err, context.Cause(ctx))
	}
}
