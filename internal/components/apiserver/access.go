package apiserver

import (
	"context"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apiserver/pkg/admission"
	"k8s.io/apiserver/pkg/admission/initializer"
	genericoptions "k8s.io/apiserver/pkg/server/options"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"
	"k8s.io/kubernetes/cmd/kube-apiserver/app"
	rbacrest "k8s.io/kubernetes/pkg/registry/rbac/rest"

	"github.com/master/master/internal/components"
	"github.com/master/master/internal/kube/rbac"
	"github.com/master/master/pkg/config"
)

// access keeps what is installed in the cluster from locking the components out of one
// attempt of the API server. It authorizes them without RBAC objects, exempts their
// Leases from webhooks and policies, and reports those that fail their other writes.
type access struct {
	host     components.Host
	users    *componentUsers
	failures *admissionFailures
	tunnel   *tunnelRoute
	// authorizing are the admission plugins that consult the authorizer themselves, such as
	// the one that checks who may approve a certificate.
	authorizing []initializer.WantsUnconditionalAuthorizer
}

// interceptLeasesArg returns apiserver.interceptLeases, if it is set. It is listed among
// the flags, although upstream has no such flag, so that a change restarts the server.
func (o Options) interceptLeasesArg() config.Args {
	if !o.InterceptLeases {
		return nil
	}
	return config.Args{o.Origins.Arg("intercept-leases", "true", "apiserver.interceptLeases")}
}

// newAccess must be called before app.NewConfig, which builds the admission plugins.
func newAccess(host components.Host, interceptLeases bool, options *genericoptions.AdmissionOptions) *access {
	a := &access{host: host, users: newComponentUsers(host.Grants.Of), failures: newAdmissionFailures()}
	decorate := func(plugin admission.Interface, name string) admission.Interface {
		if wants, ok := plugin.(initializer.WantsUnconditionalAuthorizer); ok {
			a.authorizing = append(a.authorizing, wants)
		}
		if _, isDynamic := dynamicPlugins[name]; !isDynamic {
			return plugin
		}
		return &dynamicPlugin{Interface: plugin, name: name, interceptLeases: interceptLeases, users: a.users, failures: a.failures, tunnel: a.tunnel}
	}
	// Ours is first, because upstream's decorator hides a plugin's other methods.
	options.Decorators = append(admission.Decorators{admission.DecoratorFunc(decorate)}, options.Decorators...)
	return a
}

// install must be called between app.NewConfig and Complete.
func (a *access) install(cfg *app.Config) error {
	generic, informers := cfg.KubeAPIs.ControlPlane.Generic, cfg.KubeAPIs.ControlPlane.VersionedInformers.Rbac().V1()
	a.users.units = rbac.Units{RoleBindings: informers.RoleBindings().Lister(), ClusterRoleBindings: informers.ClusterRoleBindings().Lister()}
	a.users.identityLease = cache.NewObjectName(metav1.NamespaceSystem, generic.APIServerID)

	for _, informer := range []cache.SharedIndexInformer{
		informers.Roles().Informer(), informers.RoleBindings().Informer(), informers.ClusterRoles().Informer(), informers.ClusterRoleBindings().Informer(),
	} {
		if _, err := informer.AddEventHandler(cache.ResourceEventHandlerFuncs{DeleteFunc: a.noteDeletion}); err != nil {
			return err
		}
	}

	// Without RBAC the grants' objects would allow nothing, so neither do the grants.
	if generic.DisabledPostStartHooks.Has(rbacrest.PostStartHookName) {
		return nil
	}
	authorizer := newGrantAuthorizer(generic.Authorization.Authorizer, a.host.Grants.Of)
	generic.Authorization.Authorizer = authorizer
	cfg.ApiExtensions.GenericConfig.Authorization.Authorizer = authorizer
	cfg.Aggregator.GenericConfig.Authorization.Authorizer = authorizer
	for _, plugin := range a.authorizing {
		plugin.SetUnconditionalAuthorizer(authorizer)
	}
	return nil
}

func (a *access) noteDeletion(object any) {
	if name, err := cache.DeletionHandlingObjectToName(object); err == nil && strings.HasPrefix(name.Name, rbac.Prefix) {
		a.host.Grants.Recheck()
	}
}

// keepKubeletBinding keeps the kubelet client's binding in the cluster until ctx ends,
// for the API servers that do not know the client.
func (a *access) keepKubeletBinding(ctx context.Context, loopback *rest.Config) error {
	// A component's objects may have been deleted while this server was not watching.
	a.host.Grants.Recheck()
	defer a.host.Grants.Hold(ctx, kubeletGrant, loopback, 0)()
	<-ctx.Done()
	return nil
}
