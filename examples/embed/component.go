package main

import (
	"context"
	"time"

	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	applycorev1 "k8s.io/client-go/applyconfigurations/core/v1"
	"k8s.io/client-go/kubernetes"

	"github.com/master/master/pkg/component"
)

// surveyor labels each new node with its location. Master gives the component an
// identity with these permissions and a Lease, shows it in `master status`, and
// retries it when it fails.
func surveyor() component.Component {
	return component.Component{
		Name:      "surveyor",
		Rules:     []rbacv1.PolicyRule{{APIGroups: []string{""}, Resources: []string{"nodes"}, Verbs: []string{"list", "patch"}}},
		Configure: func() (component.Plan, error) { return component.Plan{Run: runSurveyor}, nil },
	}
}

func runSurveyor(ctx context.Context, attempt component.Attempt) error {
	client, err := kubernetes.NewForConfig(attempt.ClientConfig())
	if err != nil {
		return err
	}
	return attempt.Lead(ctx, func(ctx context.Context, ready func()) error {
		ready()
		return wait.PollUntilContextCancel(ctx, time.Second, true, func(ctx context.Context) (bool, error) {
			return false, survey(ctx, client)
		})
	})
}

func survey(ctx context.Context, client kubernetes.Interface) error {
	unlabelled, err := client.CoreV1().Nodes().List(ctx, metav1.ListOptions{LabelSelector: "!" + placeKey(places[0])})
	if err != nil {
		return err
	}
	for _, node := range unlabelled.Items {
		labels := map[string]string{}
		for _, place := range places {
			labels[placeKey(place)] = place + "-of-" + node.Name // a real component would ask an inventory
		}
		change := applycorev1.Node(node.Name).WithUID(node.UID).WithLabels(labels)
		if _, err := client.CoreV1().Nodes().Apply(ctx, change, metav1.ApplyOptions{FieldManager: "surveyor"}); err != nil {
			return err
		}
	}
	return nil
}
