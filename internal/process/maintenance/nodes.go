package maintenance

import (
	"context"
	"errors"
	"time"

	"k8s.io/client-go/kubernetes"

	"github.com/master/master/internal/nodes"
	"github.com/master/master/internal/process/state"
	"github.com/master/master/internal/upstream/version"
	"github.com/master/master/internal/wiring"
)

const (
	// settingsInterval catches a reload, and costs no request unless there has been one.
	settingsInterval = 2 * time.Second
	// repairInterval catches a deleted object, and a token that another program has made or that has expired.
	repairInterval = 30 * time.Second
)

// Cluster returns what a joining node must know.
func (m *Maintenance) Cluster() (nodes.Cluster, error) {
	spec := m.state.Spec()
	if !spec.HasKeys() {
		return nodes.Cluster{}, errors.New("this process runs no API server; run this where the API server runs")
	}
	trusted, err := spec.PKI().NodeTrust()
	return nodes.Cluster{
		Endpoint: spec.EndpointURL, CA: trusted, Version: version.Kubernetes(),
		Domain: spec.Config.ClusterDomain, ServiceCIDRs: spec.Config.ServiceCIDRs, PodCIDRs: spec.Config.PodCIDRs,
	}, err
}

// publishForNodes keeps what kubeadm reads up to date.
func (m *Maintenance) publishForNodes(ctx context.Context) error {
	client, err := kubernetes.NewForConfig(m.state.Cluster)
	if err != nil {
		return err
	}
	publisher := nodes.Publisher{Admin: m.state.Cluster, Client: client}
	repairer := nodes.Repairer{Publisher: publisher}
	var published *wiring.Spec
	var repairDue time.Time
	for m.state.Supervisor.Await(ctx, state.APIServes) {
		if spec := m.state.Spec(); spec != published || time.Now().After(repairDue) {
			publish := repairer.RepairIfDue
			if spec != published {
				publish = publisher.Update
			}
			err := m.publishOnce(ctx, publish)
			if err == nil {
				published, repairDue = spec, time.Now().Add(repairInterval)
			}
			// An API server that has gone away is reported as a component.
			if ctx.Err() == nil && state.APIServes(m.state.Statuses()) {
				m.state.Problems.Report("the settings that kubeadm reads", err)
			}
		}
		select {
		case <-ctx.Done():
		case <-time.After(settingsInterval):
		}
	}
	return nil
}

func (m *Maintenance) publishOnce(ctx context.Context, publish func(context.Context, nodes.Cluster) error) error {
	cluster, err := m.Cluster()
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, repairInterval)
	defer cancel()
	return publish(ctx, cluster)
}
