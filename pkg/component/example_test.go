package component_test

import (
	"context"
	"fmt"

	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	applycorev1 "k8s.io/client-go/applyconfigurations/core/v1"
	coreclient "k8s.io/client-go/kubernetes/typed/core/v1"

	"github.com/master/master/pkg/component"
	"github.com/master/master/pkg/config"
)

// A component declares its rights, prepares without writing, and then works for
// one term. Pass it in start.Options.Components.
func Example() {
	greeter := component.Component{
		Name: "greeter",
		NamespaceRules: map[string][]rbacv1.PolicyRule{
			"default": {{APIGroups: []string{""}, Resources: []string{"configmaps"}, Verbs: []string{"create", "patch"}}},
		},
		Configure: func() (component.Plan, error) {
			return component.Plan{Settings: config.Args{{Name: "kube-api-qps", Value: "5"}}, Run: greet}, nil
		},
	}

	// Master calls Configure before each attempt.
	plan, err := greeter.Configure()
	fmt.Println(plan.Settings, err)
	// Output: [--kube-api-qps=5] <nil>
}

func greet(ctx context.Context, attempt component.Attempt) error {
	client, err := coreclient.NewForConfig(attempt.ClientConfig())
	if err != nil {
		return err
	}
	return attempt.Lead(ctx, func(ctx context.Context, ready func()) error {
		greeting := applycorev1.ConfigMap("greeting", "default").WithData(map[string]string{"text": "hello"})
		if _, err := client.ConfigMaps("default").Apply(ctx, greeting, metav1.ApplyOptions{FieldManager: "greeter"}); err != nil {
			return err
		}
		ready()
		<-ctx.Done()
		return nil
	})
}

func ExampleParallel() {
	err := component.Parallel(context.Background(),
		func(ctx context.Context) error {
			<-ctx.Done()
			fmt.Println("the first task was cancelled")
			return nil
		},
		func(context.Context) error { panic("the second task is broken") })
	fmt.Println(err)
	// Output:
	// the first task was cancelled
	// panic: the second task is broken
}
