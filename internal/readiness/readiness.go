// Package readiness finds what keeps a cluster from being ready for use: add-ons
// that are not applied or not rolled out, and the user's own conditions.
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

// checker looks at things as they are at the moment. It keeps no cache, which
// could let a script through on the state from before its last command.
type checker struct {
	// Cluster is nil in a process without an API server.
	Cluster *rest.Config
	Addons  addonsRole
	Gates   []config.Gate
}

// cluster is the clients of one round.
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
	found := make([][]string, 1+len(c.Gates))
	checks := []func(context.Context) error{func(ctx context.Context) error {
		found[0] = c.Addons.missing(ctx, api)
		return nil
	}}
	for i, gate := range c.Gates {
		checks = append(checks, func(ctx context.Context) error {
			if subject, err := check(ctx, api, gate); err != nil {
				found[1+i] = []string{describe(subject, err)}
			}
			return nil
		})
	}
	err = component.Parallel(ctx, checks...)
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

func check(ctx context.Context, api *cluster, gate config.Gate) (subject string, err error) {
	switch {
	case gate.URL != "":
		return checkURL(ctx, gate.URL, string(gate.CAFile))
	case gate.Socket != "":
		return "socket " + gate.Socket, checkSocket(ctx, gate.Socket)
	case gate.TCP != "":
		return "tcp " + gate.TCP, checkTCP(ctx, gate.TCP)
	case api == nil:
		return "readiness.gates", errNoCluster
	case gate.Workload != nil:
		ref := objects.Ref(*gate.Workload)
		ref.APIVersion = cmp.Or(ref.APIVersion, "apps/v1")
		return ref.String(), api.checkObject(ctx, ref)
	default:
		return "nodes", api.checkNodes(ctx, gate.Nodes)
	}
}

func describe(subject string, reason error) string { return fmt.Sprintf("%s (%v)", subject, reason) }
