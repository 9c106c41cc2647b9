package controllers

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"
	"k8s.io/controller-manager/pkg/healthz"
	"k8s.io/kubernetes/cmd/kube-controller-manager/app"
	appconfig "k8s.io/kubernetes/cmd/kube-controller-manager/app/config"
	"k8s.io/kubernetes/cmd/kube-controller-manager/names"

	"github.com/master/master/internal/pki/nodecerts"
	"github.com/master/master/internal/supervisor"
	"github.com/master/master/internal/telemetry/metrics"
	"github.com/master/master/internal/upstream/collectors"
	"github.com/master/master/pkg/component"
)

// settleTimeout bounds the wait before the controllers count as running. One
// informer that cannot sync must not take all the others down.
const settleTimeout = 15 * time.Second

// stockInformers is the name of the stock program's informers in informer_*.
const stockInformers = "kube-controller-manager"

// controllerSet builds and runs controllers with the configuration of one attempt.
type controllerSet struct {
	cfg      *appconfig.Config
	registry registry
	// approvesKubelets is set if master's approver runs beside upstream's.
	approvesKubelets bool
}

// run builds the chosen controllers and runs them until ctx ends. It must be called
// during a term, because building the controllers creates their service accounts. Sets that
// run side by side need different informer names.
func (s controllerSet) run(ctx context.Context, fenced *rest.Config, informerName string, chosen []string, ready func()) error {
	defer metrics.BeginControllers()()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	clients, err := newClients(fenced, s.cfg.ComponentConfig.KubeCloudShared.UseServiceAccountCredentials)
	if err != nil {
		return err
	}
	cfg := *s.cfg
	cfg.ComponentConfig.Generic.Controllers = chosen
	shared, releaseName, err := newContext(ctx, cfg.Complete(), clients, informerName)
	if err != nil {
		return err
	}
	defer releaseName()
	var controllers []app.Controller
	keep := func(built app.Controller) { controllers = append(controllers, guarded{built}) }
	// Parallel turns a panic into an error. Its own context would end with the build.
	err = component.Parallel(ctx, func(context.Context) error {
		if err := s.build(ctx, shared, clients, keep); err != nil {
			return fmt.Errorf("building the controllers: %w", err)
		}
		return nil
	})
	if err != nil {
		// A controller shuts its queues down only when it stops running, so those that have been
		// built are still run, with a context that has ended.
		cancel()
	}
	shared.InformerFactory.Start(ctx.Done())
	shared.ObjectOrMetadataInformerFactory.Start(ctx.Done())
	close(shared.InformersStarted)
	defer shared.InformerFactory.Shutdown()
	defer cancel()

	if err != nil {
		app.RunControllers(ctx, shared, controllers, 0, s.cfg.ControllerShutdownTimeout)
		return err
	}
	return component.Parallel(ctx,
		func(ctx context.Context) error {
			if !app.RunControllers(ctx, shared, controllers, app.ControllerStartJitter, s.cfg.ControllerShutdownTimeout) {
				return errors.New("some controllers did not stop")
			}
			<-ctx.Done()
			return nil
		},
		func(ctx context.Context) error {
			settle(ctx, shared)
			ready()
			return nil
		})
}

func newContext(ctx context.Context, cfg *appconfig.CompletedConfig, clients clients, informerName string) (shared app.ControllerContext, releaseName func(), err error) {
	releaseName, err = collectors.RenameInformers(informerName, func() (_ *cache.InformerName, err error) {
		if shared, err = app.CreateControllerContext(ctx, cfg, clients.rootWithoutHealthCheck(), clients.each); err != nil {
			return nil, err
		}
		return shared.InformerFactory.InformerName(), nil
	})
	return shared, releaseName, err
}

// build hands each controller to keep as soon as it is built.
func (s controllerSet) build(ctx context.Context, shared app.ControllerContext, clients clients, keep func(app.Controller)) error {
	descriptors := app.NewControllerDescriptors()
	// The token controller is built separately, because its exported descriptor has no client.
	tokens := descriptors[names.ServiceAccountTokenController]
	delete(descriptors, names.ServiceAccountTokenController)
	// The garbage collector comes first, because it owns queues that the context has already made.
	order := slices.DeleteFunc(slices.Sorted(maps.Keys(descriptors)), func(name string) bool { return name == names.GarbageCollectorController })
	for _, name := range slices.Insert(order, 0, names.GarbageCollectorController) {
		build := buildOne
		if name == names.ValidatingAdmissionPolicyStatusController {
			build = buildOnFirstPolicy
		}
		built, err := build(ctx, shared, descriptors[name])
		if err != nil {
			return err
		}
		if built != nil {
			keep(built)
		}
	}
	if shared.IsControllerEnabled(tokens) && shared.ComponentConfig.SAController.ServiceAccountKeyFile != "" {
		controller, err := newTokenController(ctx, shared, clients.root)
		if err != nil {
			return fmt.Errorf("%s: %w", tokens.Name(), err)
		}
		keep(controller)
	}
	if s.approvesKubelets && shared.IsControllerEnabled(descriptors[names.CertificateSigningRequestApprovingController]) {
		client, err := clients.root.Client(nodecerts.Name)
		if err != nil {
			return err
		}
		keep(nodecerts.New(client, shared.InformerFactory))
	}
	for _, added := range s.registry {
		if !slices.Contains(shared.ComponentConfig.Generic.Controllers, added.Name) {
			continue
		}
		client, err := clients.root.Config(added.Name)
		if err != nil {
			return err
		}
		run, err := added.New(ctx, Context{ClientConfig: client, Informers: shared.InformerFactory})
		if err != nil {
			return fmt.Errorf("%s: %w", added.Name, err)
		}
		keep(addedController{added.Name, run})
	}
	return nil
}

// buildOne returns nil if the controller is off. BuildControllers gets one at a time, because
// on an error it drops those that it has built.
func buildOne(ctx context.Context, shared app.ControllerContext, descriptor *app.ControllerDescriptor) (app.Controller, error) {
	built, err := app.BuildControllers(ctx, shared, map[string]*app.ControllerDescriptor{descriptor.Name(): descriptor}, nil, healthz.NewMutableHealthzHandler())
	if len(built) == 0 {
		return nil, err
	}
	return built[0], err
}

// settle waits until a user's first pod would be accepted and acted on.
func settle(ctx context.Context, shared app.ControllerContext) {
	ctx, cancel := context.WithTimeout(ctx, settleTimeout)
	defer cancel()
	shared.InformerFactory.WaitForCacheSyncWithContext(ctx)
	if !shared.IsControllerEnabled(app.NewControllerDescriptors()[names.ServiceAccountController]) {
		return
	}
	accounts := shared.InformerFactory.Core().V1().ServiceAccounts().Lister().ServiceAccounts(metav1.NamespaceDefault)
	_ = wait.PollUntilContextCancel(ctx, 20*time.Millisecond, true, func(context.Context) (bool, error) {
		_, err := accounts.Get("default")
		return err == nil, nil
	})
}

// guarded fails the attempt when its controller panics or returns early.
type guarded struct{ app.Controller }

func (g guarded) Run(ctx context.Context) {
	metrics.NoteController(g.Name())
	_ = component.Parallel(ctx, func(ctx context.Context) error {
		g.Controller.Run(ctx)
		if ctx.Err() != nil {
			return nil
		}
		return supervisor.Because(supervisor.ReasonReturned, fmt.Errorf("%s stopped by itself", g.Name()))
	})
}
