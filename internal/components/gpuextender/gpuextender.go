// Package gpuextender is the component that shares GPUs for a stock scheduler.
// It exposes the GPU allocator through the scheduler extender protocol.
package gpuextender

import (
	"context"
	"errors"
	"fmt"
	"net"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apiserver/pkg/server"
	"k8s.io/apiserver/pkg/server/dynamiccertificates"
	"k8s.io/client-go/kubernetes"

	"github.com/master/master/internal/files/configfile"
	"github.com/master/master/internal/files/descriptors"
	"github.com/master/master/internal/kube/rbac"
	"github.com/master/master/internal/pki/credentials"
	"github.com/master/master/internal/scheduling/profiles"
	"github.com/master/master/pkg/component"
	"github.com/master/master/pkg/config"
)

// Name is the component's name.
const Name = "gpu-extender"

const shutdownTimeout = 200 * time.Millisecond

// Options configure the extender.
type Options struct {
	config.GPUExtender
	Origins     configfile.Origins
	BindAddress string
	// RuntimeClass is scheduler.gpuRuntimeClass.
	RuntimeClass string
	// TLS holds the status port's files. The extender reuses them because a split unit
	// has them too.
	TLS credentials.ServerFiles
}

// New returns the component.
func New(o Options) component.Component {
	return component.Component{
		Name: Name,
		Rules: []rbacv1.PolicyRule{
			rbac.Rule(corev1.GroupName, "nodes", "get", "list", "watch", "patch"),
			rbac.Rule(corev1.GroupName, "pods", "get", "list", "watch"),
			rbac.Rule(corev1.GroupName, "pods/binding", "create"),
			rbac.Rule(corev1.GroupName, "resourcequotas", "list", "watch"),
			rbac.Rule(corev1.GroupName, "events", "create", "patch"),
		},
		Configure: func() (component.Plan, error) {
			if o.TLS.CertFile == "" || o.TLS.ClientCAFile == "" {
				return component.Plan{}, errors.New("mutual TLS needs status.certFile, status.keyFile and status.clientCAFile; `master split gpu-extender` writes them")
			}
			settings := append(o.Origins.ClientArgs("gpuExtender", o.Client), o.Origins.Arg("port", strconv.Itoa(o.Port), "gpuExtender.port"))
			settings = append(settings, profiles.GPURuntimeClassArg(o.RuntimeClass, o.Origins)...)
			return component.Plan{Settings: settings, Run: o.run}, nil
		},
	}
}

// run listens on standby too, so that a load balancer can find the leader.
func (o Options) run(ctx context.Context, attempt component.Attempt) error {
	client, err := kubernetes.NewForConfig(attempt.ClientConfig())
	if err != nil {
		return err
	}
	cert, err := dynamiccertificates.NewDynamicServingContentFromFiles(Name, o.TLS.CertFile, o.TLS.KeyFile)
	if err != nil {
		return err
	}
	clientCA, err := dynamiccertificates.NewDynamicCAContentFromFile(Name, o.TLS.ClientCAFile)
	if err != nil {
		return err
	}
	listener, err := net.Listen("tcp", net.JoinHostPort(o.BindAddress, strconv.Itoa(o.Port)))
	if err != nil {
		return fmt.Errorf("%w; choose another gpuExtender.port", err)
	}
	defer listener.Close()

	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	routes := newRoutes(clientCA)
	serving := server.SecureServingInfo{Listener: descriptors.Limit(listener), Cert: cert, ClientCA: clientCA}
	stopped, listenerStopped, err := serving.Serve(routes, shutdownTimeout, ctx.Done())
	if err != nil {
		return err
	}
	defer func() {
		cancel()
		<-listenerStopped
		<-stopped
	}()
	return attempt.Lead(ctx, func(ctx context.Context, ready func()) error {
		e := newExtender(ctx, client, o.RuntimeClass)
		return e.allocator.Run(ctx, client, func(ctx context.Context) error {
			routes.active.Store(e)
			defer routes.active.Store(nil)
			ready()
			e.nudgeScheduler(ctx)
			return nil
		})
	})
}
