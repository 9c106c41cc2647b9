package apiserver

import (
	"errors"
	"sync"
	"sync/atomic"
	_ "unsafe" // for go:linkname

	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apiserver/pkg/server"
	"k8s.io/client-go/kubernetes"
	schedulingv1 "k8s.io/kubernetes/pkg/apis/scheduling/v1"
	rbacrest "k8s.io/kubernetes/pkg/registry/rbac/rest"
	schedulingrest "k8s.io/kubernetes/pkg/registry/scheduling/rest"
	"k8s.io/kubernetes/plugin/pkg/auth/authorizer/rbac/bootstrappolicy"
)

//go:linkname ensureRBACPolicy k8s.io/kubernetes/pkg/registry/rbac/rest.ensureRBACPolicy
func ensureRBACPolicy(p *rbacrest.PolicyData, client kubernetes.Interface) (done bool, err error)

// bootstrapHook is one of upstream's post-start hooks that sleeps for a second before its
// first try, during which the server is not ready.
type bootstrapHook struct {
	// group is the API group of the objects that the hook writes.
	group string
	// try does the hook's work once, and reports whether that succeeded.
	try      func(server.PostStartHookContext, kubernetes.Interface) bool
	upstream server.PostStartHookFunc
}

// run tries at once, and leaves any retries, and the report of a failure, to upstream's hook.
func (h bootstrapHook) run(ctx server.PostStartHookContext) error {
	if client, err := kubernetes.NewForConfig(ctx.LoopbackClientConfig); err == nil && h.try(ctx, client) {
		return nil
	}
	return h.upstream(ctx)
}

// hastenBootstrap disables the sleeping hooks. Once the server is built, add puts ours in
// their places, under the same names.
func hastenBootstrap(cfg *server.Config) (add func(*server.GenericAPIServer) error) {
	policy := &rbacrest.PolicyData{
		ClusterRoles:               append(bootstrappolicy.ClusterRoles(), bootstrappolicy.ControllerRoles()...),
		ClusterRoleBindings:        append(bootstrappolicy.ClusterRoleBindings(), bootstrappolicy.ControllerRoleBindings()...),
		Roles:                      bootstrappolicy.NamespaceRoles(),
		RoleBindings:               bootstrappolicy.NamespaceRoleBindings(),
		ClusterRolesToAggregate:    bootstrappolicy.ClusterRolesToAggregate(),
		ClusterRoleBindingsToSplit: bootstrappolicy.ClusterRoleBindingsToSplit(),
	}
	hooks := map[string]bootstrapHook{
		schedulingrest.PostStartHookName: {schedulingv1.GroupName, ensurePriorityClasses, schedulingrest.AddSystemPriorityClasses()},
		rbacrest.PostStartHookName: {rbacv1.GroupName, func(_ server.PostStartHookContext, client kubernetes.Interface) bool {
			return ensureRBACConcurrently(policy, client)
		}, policy.EnsureRBACPolicy()},
	}
	for name, hook := range hooks {
		// Upstream adds no hook for an API group that is turned off.
		if cfg.DisabledPostStartHooks.Has(name) || !cfg.MergedResourceConfig.AnyResourceForGroupEnabled(hook.group) {
			delete(hooks, name)
		} else {
			cfg.DisabledPostStartHooks.Insert(name)
		}
	}
	return func(built *server.GenericAPIServer) (err error) {
		for name, hook := range hooks {
			// The servers share this set with their configuration.
			cfg.DisabledPostStartHooks.Delete(name)
			err = errors.Join(err, built.AddPostStartHook(name, hook.run))
		}
		return err
	}
}

// ensureRBACConcurrently gives upstream the kinds of objects side by side. It writes one object
// at a time, and a first start would wait for the disk for each of them.
func ensureRBACConcurrently(p *rbacrest.PolicyData, client kubernetes.Interface) bool {
	var failed atomic.Bool
	ensure := func(part rbacrest.PolicyData) {
		if done, _ := ensureRBACPolicy(&part, client); !done { // it logs its errors, and returns none
			failed.Store(true)
		}
	}
	// This step copies from old objects, so it comes before they are changed.
	ensure(rbacrest.PolicyData{ClusterRolesToAggregate: p.ClusterRolesToAggregate, ClusterRoleBindingsToSplit: p.ClusterRoleBindingsToSplit})
	if failed.Load() {
		return false
	}
	var parts sync.WaitGroup
	half := len(p.ClusterRoles) / 2
	for _, part := range []rbacrest.PolicyData{
		{ClusterRoles: p.ClusterRoles[:half]}, {ClusterRoles: p.ClusterRoles[half:]},
		{ClusterRoleBindings: p.ClusterRoleBindings}, {Roles: p.Roles, RoleBindings: p.RoleBindings},
	} {
		parts.Go(func() { ensure(part) })
	}
	parts.Wait()
	return !failed.Load()
}

func ensurePriorityClasses(ctx server.PostStartHookContext, client kubernetes.Interface) bool {
	classes := client.SchedulingV1().PriorityClasses()
	for _, class := range schedulingv1.SystemPriorityClasses() {
		_, err := classes.Get(ctx, class.Name, metav1.GetOptions{})
		if apierrors.IsNotFound(err) {
			_, err = classes.Create(ctx, class, metav1.CreateOptions{})
		}
		if err != nil {
			return false
		}
	}
	return true
}
