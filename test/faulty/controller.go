package main

import (
	"context"
	"errors"
	"strings"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/kubernetes"

	"github.com/master/master/internal/kube/rbac"
	"github.com/master/master/pkg/controllers"
)

// labeller is an added controller. It labels each ConfigMap whose name begins
// with "label-me", and finds those through upstream's shared informer.
var labeller = controllers.Controller{
	Name:  "labeller",
	Rules: []rbacv1.PolicyRule{rbac.Rule(corev1.GroupName, "configmaps", "patch")},
	New: func(ctx context.Context, shared controllers.Context) (func(context.Context) error, error) {
		if err := errors.Join(strike("build"), stall(ctx, "slow-build")); err != nil {
			return nil, err
		}
		client, err := kubernetes.NewForConfig(shared.ClientConfig)
		if err != nil {
			return nil, err
		}
		cached := shared.Informers.Core().V1().ConfigMaps().Lister().ConfigMaps(metav1.NamespaceDefault)
		return func(ctx context.Context) error {
			return wait.PollUntilContextCancel(ctx, writeInterval, true, func(ctx context.Context) (bool, error) {
				all, _ := cached.List(labels.Everything()) // a lister cannot fail
				for _, found := range all {
					if strings.HasPrefix(found.Name, "label-me") && found.Labels["labelled"] == "" {
						// The next round repeats a patch that failed.
						_, _ = client.CoreV1().ConfigMaps(found.Namespace).Patch(ctx, found.Name, types.MergePatchType,
							[]byte(`{"metadata": {"labels": {"labelled": "true"}}}`), metav1.PatchOptions{})
					}
				}
				return false, strike("labeller")
			})
		}, nil
	},
}
