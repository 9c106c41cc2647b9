package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/kubernetes"

	"github.com/master/master/internal/election"
	"github.com/master/master/internal/kube/rbac"
	"github.com/master/master/pkg/component"
)

const writeInterval = 100 * time.Millisecond

// writer changes a ConfigMap for as long as it leads.
var writer = component.Component{
	Name:           "writer",
	NamespaceRules: map[string][]rbacv1.PolicyRule{metav1.NamespaceDefault: {rbac.Rule(corev1.GroupName, "configmaps", "create", "patch")}},
	Configure: func() (component.Plan, error) {
		return component.Plan{Run: run, Verify: func(context.Context) error { return strike("verify") }}, strike("configure")
	},
}

func run(ctx context.Context, attempt component.Attempt) error {
	client, err := kubernetes.NewForConfig(attempt.ClientConfig())
	if err = errors.Join(err, strike("prepare"), strike(fmt.Sprint("qps-", attempt.ClientConfig().QPS))); err != nil {
		return err
	}
	write := func(ctx context.Context) error {
		content := fmt.Appendf(nil, `{"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "writer"}, "data": {"at": "%d"}}`, time.Now().UnixNano())
		_, err := client.CoreV1().ConfigMaps(metav1.NamespaceDefault).Patch(ctx, "writer", types.ApplyPatchType, content, metav1.PatchOptions{FieldManager: "writer"})
		return err
	}
	return attempt.Lead(ctx, func(ctx context.Context, ready func()) error {
		var creating sync.WaitGroup
		defer creating.Wait()
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		ready()
		// This worker starts as upstream's do: nothing waits for it, and only HandleCrash
		// sees its panics.
		go wait.UntilWithContext(ctx, func(context.Context) { _ = strike("worker") }, writeInterval)
		for ; ctx.Err() == nil; time.Sleep(writeInterval) {
			_ = write(ctx) // the next one follows at once
			if name := requested("slow-write"); name != "" {
				// A test's webhook holds up the ConfigMaps with this label, and the test checks the outcome.
				slow := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{"slow": "true"}}}
				creating.Go(func() {
					_, _ = client.CoreV1().ConfigMaps(metav1.NamespaceDefault).Create(ctx, slow, metav1.CreateOptions{})
				})
			}
			if requested("return") != "" {
				return nil
			}
			if requested("linger") != "" {
				return linger(write)
			}
			if err := strike("work"); err != nil {
				return err
			}
		}
		return strike("stop")
	})
}

// linger ignores the end of its term and keeps writing, until a fault ends it.
func linger(write func(context.Context) error) error {
	defer fmt.Fprintln(os.Stderr, "the lingerer has gone")
	fmt.Fprintln(os.Stderr, "lingering")
	for told := false; ; time.Sleep(writeInterval) {
		if err := write(context.Background()); errors.Is(err, election.ErrFenced) && !told {
			told = true
			fmt.Fprintln(os.Stderr, "the lingerer is fenced")
		}
		if err := strike("lingerer"); err != nil {
			return err
		}
	}
}
