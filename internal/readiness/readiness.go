// Package readiness finds what keeps a cluster from being ready for use: add-ons that
// are not applied or not rolled out, and the user's readiness checks.
package readiness

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/master/master/internal/kube/objects"
	"github.com/master/master/pkg/component"
	"github.com/master/master/pkg/config"
)

// roundTimeout bounds one round of checks.
const roundTimeout = 20 * time.Second

var errNoCluster = errors.New("this process has no API server to ask")

// checker checks the current state. It has no cache, because stale state could let a
// script continue before its last command has taken effect.
type checker struct {
	// Cluster is nil in a process without an API server.
	Cluster *rest.Config
	Addons  addonsRole
	Checks  []config.Gate
}

// cluster holds the clients for one round of checks.
type cluster struct {
	typed   kubernetes.Interface
	objects *objects.Client
}

// missing describes each thing that is not ready.
func (c checker) missing(ctx context.Context) ([]string, error) {
	ctx, cancel := context.WithTimeout(ctx, roundTimeout)
	defer cancel()
	api, err := connect(c.Cluster)
	if err != nil {
		return nil, err
	}
	found := make([][]string, 1+len(c.Checks))
	tasks := []func(context.Context) error{func(ctx context.Context) error {
		found[0] = c.Addons.missing(ctx, api)
		return nil
	}}
	for i, check := range c.Checks {
		tasks = append(tasks, func(ctx context.Context) error {
			if subject, err := runCheck(ctx, api, check); err != nil {
				found[1+i] = []string{describe(subject, err)}
			}
			return nil
		})
	}
	err = component.Parallel(ctx, tasks...)
	return slices.Concat(found...), err
}

func connect(config *rest.Config) (api *cluster, err error) {
	if config == nil {
		return nil, nil
	}
	api = &cluster{}
	if api.typed, err = kubernetes.NewForConfig(config); err != nil {
		return nil, err
	}
	api.objects, err = objects.NewClient(config)
	return api, err
}

func runCheck(ctx context.Context, api *cluster, check config.Gate) (subject string, err error) {
	switch {
	case check.URL != "":
		return checkURL(ctx, check.URL, string(check.CAFile))
	case check.Socket != "":
		return "socket " + check.Socket, checkSocket(ctx, check.Socket)
	case check.TCP != "":
		return "tcp " + check.TCP, checkTCP(ctx, check.TCP)
	case api == nil:
		return "readiness.gates", errNoCluster
	case check.Workload != nil:
		ref := objects.Ref(*check.Workload)
		ref.APIVersion = cmp.Or(ref.APIVersion, "apps/v1")
		return ref.String(), api.checkObject(ctx, ref)
	default:
		return "nodes", api.checkNodes(ctx, check.Nodes)
	}
}

func describe(subject string, reason error) string { return fmt.Sprintf("%s (%v)", subject, reason) }
