package maintenance

import (
	"context"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"

	"github.com/master/master/internal/components/apiserver"
	"github.com/master/master/internal/process/claim"
	"github.com/master/master/internal/supervisor"
	"github.com/master/master/pkg/controllers"
)

const (
	// identityInterval catches a reload that changes a range and restarts nothing.
	identityInterval = 5 * time.Second
	identityRetry    = 250 * time.Millisecond
	identityTimeout  = 5 * time.Second
)

// recordIdentity records the cluster's identity whenever its settings are seen to work.
func (m *Maintenance) recordIdentity(ctx context.Context) error {
	client, err := corev1client.NewForConfig(m.state.Cluster)
	if err != nil {
		return err
	}
	for ctx.Err() == nil {
		statuses, changed := m.state.Supervisor.Statuses()
		pause := identityInterval
		if api, _ := supervisor.Find(statuses, apiserver.Name); api.State.Ready() && !m.recordWorking(ctx, client, statuses) {
			pause = identityRetry
		}
		select {
		case <-ctx.Done():
		case <-changed:
		case <-time.After(pause):
		}
	}
	return nil
}

// recordWorking returns false if the cluster's UID cannot be read yet.
func (m *Maintenance) recordWorking(ctx context.Context, client corev1client.NamespacesGetter, statuses []supervisor.Status) bool {
	const subject = "the record of the cluster's identity"
	spec := m.state.Spec()
	metadata, err := spec.Dir.ReadMetadata()
	if err != nil {
		m.state.Problems.Report(subject, err)
		return true
	}
	// Controllers on standby have not tried the pod ranges, but a member's join has compared them.
	manager, runsHere := supervisor.Find(statuses, controllers.Name)
	working := claim.Working{PodCIDRs: !runsHere || manager.State == supervisor.Running || manager.State.Ready() && metadata.Membership.Clustered}
	if !spec.OwnsEtcd() && (metadata.Identity == nil || metadata.Identity.ClusterUID == "") {
		ctx, cancel := context.WithTimeout(ctx, identityTimeout)
		defer cancel()
		namespace, err := client.Namespaces().Get(ctx, metav1.NamespaceSystem, metav1.GetOptions{})
		if err != nil {
			return false
		}
		working.ClusterUID = string(namespace.UID)
	}
	m.state.Problems.Report(subject, claim.RecordWorking(spec, working))
	return true
}
