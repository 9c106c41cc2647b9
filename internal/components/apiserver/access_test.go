package apiserver

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apiserver/pkg/admission"
	webhookerrors "k8s.io/apiserver/pkg/admission/plugin/webhook/errors"
	validatingwebhook "k8s.io/apiserver/pkg/admission/plugin/webhook/validating"
	"k8s.io/apiserver/pkg/authentication/user"
	"k8s.io/apiserver/pkg/authorization/authorizer"
	webhookutil "k8s.io/apiserver/pkg/util/webhook"
	rbaclisters "k8s.io/client-go/listers/rbac/v1"
	"k8s.io/client-go/tools/cache"

	"github.com/master/master/internal/kube/rbac"
)

const greeter = "system:master:greeter"

func greeterGrants(name string) []rbac.Grant {
	if name != greeter {
		return nil
	}
	return []rbac.Grant{{
		Name: "greeter", User: greeter, Lease: cache.NewObjectName("leases", "greeter"),
		Rules:          []rbacv1.PolicyRule{rbac.Rule("", "pods", "list")},
		NamespaceRules: map[string][]rbacv1.PolicyRule{"own": {rbac.Rule("", "configmaps", "get")}},
	}}
}

func TestGrantsAreAuthorizedWithoutTheirObjects(t *testing.T) {
	const allow, deny, noOpinion = authorizer.DecisionAllow, authorizer.DecisionDeny, authorizer.DecisionNoOpinion
	for _, c := range []struct {
		user, verb, group, resource, subresource, namespace, name string
		configured, want                                          authorizer.Decision
	}{
		{greeter, "list", "", "pods", "", "", "", noOpinion, allow},
		{greeter, "list", "", "pods", "", "any", "", noOpinion, allow},
		{greeter, "list", "", "pods", "", "", "", deny, deny},
		{greeter, "delete", "", "pods", "", "any", "x", noOpinion, noOpinion},
		{greeter, "delete", "", "pods", "", "any", "x", allow, allow},
		{"ada", "list", "", "pods", "", "", "", noOpinion, noOpinion},
		{greeter, "get", "", "configmaps", "", "own", "x", noOpinion, allow},
		{greeter, "get", "", "configmaps", "", "other", "x", noOpinion, noOpinion},
		{greeter, "update", coordinationv1.GroupName, "leases", "", "leases", "greeter", noOpinion, allow},
		{greeter, "update", coordinationv1.GroupName, "leases", "", "leases", "other", noOpinion, noOpinion},
		{greeter, "create", coordinationv1.GroupName, "leases", "", "other", "", noOpinion, noOpinion},
		{kubeletClient, "get", "", "nodes", "proxy", "", "node", noOpinion, allow},
		{kubeletClient, "get", "", "secrets", "", "own", "x", noOpinion, noOpinion},
	} {
		configured := authorizer.AuthorizerFunc(func(context.Context, authorizer.Attributes) (authorizer.Decision, string, error) {
			return c.configured, "", nil
		})
		request := authorizer.AttributesRecord{
			User: &user.DefaultInfo{Name: c.user}, ResourceRequest: true,
			Verb: c.verb, APIGroup: c.group, Resource: c.resource, Subresource: c.subresource, Namespace: c.namespace, Name: c.name,
		}
		combined := newGrantAuthorizer(configured, greeterGrants)
		got, _, _ := combined.Authorize(t.Context(), request)
		if aware := combined.ConditionsAwareAuthorize(t.Context(), request); got != c.want || aware.IsAllow() != (c.want == allow) {
			t.Errorf("%+v: got %v and %v", c, got, aware)
		}
	}
}

// testUsers knows the greeter, a split unit with an additional Lease, and a tenant who has
// imitated a unit's RoleBinding.
func testUsers(t *testing.T) *componentUsers {
	indexer := func() cache.Indexer {
		return cache.NewIndexer(cache.MetaNamespaceKeyFunc, cache.Indexers{cache.NamespaceIndex: cache.MetaNamespaceIndexFunc})
	}
	bindings, clusterBindings := indexer(), indexer()
	for _, grant := range []rbac.Grant{
		{Name: "far", User: "unit", Lease: cache.NewObjectName("leases", "far")},
		{Name: "far.more", User: "unit", Lease: cache.NewObjectName("leases", "more")},
		{Name: "far" + rbac.UnitSuffix, User: "unit", ClusterRole: "view"},
		{Name: "far", User: "tenant", Lease: cache.NewObjectName("tenant", "far")},
	} {
		for _, object := range grant.Objects() {
			var err error
			switch object.(type) {
			case *rbacv1.RoleBinding:
				err = bindings.Add(object)
			case *rbacv1.ClusterRoleBinding:
				err = clusterBindings.Add(object)
			}
			if err != nil {
				t.Fatal(err)
			}
		}
	}
	users := newComponentUsers(greeterGrants)
	users.units = rbac.Units{RoleBindings: rbaclisters.NewRoleBindingLister(bindings), ClusterRoleBindings: rbaclisters.NewClusterRoleBindingLister(clusterBindings)}
	users.identityLease = cache.NewObjectName(metav1.NamespaceSystem, "apiserver-one")
	return users
}

func writeBy(name string, operation admission.Operation, resource schema.GroupResource, namespace, object string) admission.Attributes {
	return admission.NewAttributesRecord(nil, nil, schema.GroupVersionKind{}, namespace, object, resource.WithVersion("v1"), "", operation, nil, false, &user.DefaultInfo{Name: name})
}

// validator is an admission plugin.
type validator func(admission.Attributes) error

func (validator) Handles(admission.Operation) bool { return true }

func (v validator) Validate(_ context.Context, write admission.Attributes, _ admission.ObjectInterfaces) error {
	return v(write)
}

func TestOnlyAComponentsOwnLeaseIsExempt(t *testing.T) {
	leases, users := coordinationv1.Resource("leases"), testUsers(t)
	for name, c := range map[string]struct {
		write  admission.Attributes
		exempt bool
	}{
		"creating its Lease":            {writeBy(greeter, admission.Create, leases, "leases", "greeter"), true},
		"renewing its Lease":            {writeBy(greeter, admission.Update, leases, "leases", "greeter"), true},
		"deleting its Lease":            {writeBy(greeter, admission.Delete, leases, "leases", "greeter"), false},
		"another Lease":                 {writeBy(greeter, admission.Update, leases, "leases", "far"), false},
		"another namespace":             {writeBy(greeter, admission.Update, leases, "other", "greeter"), false},
		"another resource":              {writeBy(greeter, admission.Update, corev1.Resource("configmaps"), "leases", "greeter"), false},
		"another group's leases":        {writeBy(greeter, admission.Update, schema.GroupResource{Group: "example.com", Resource: "leases"}, "leases", "greeter"), false},
		"another user":                  {writeBy("ada", admission.Update, leases, "leases", "greeter"), false},
		"a generated name":              {writeBy("ada", admission.Create, leases, "", ""), false},
		"a stock program":               {writeBy(user.KubeScheduler, admission.Update, leases, "kube-system", "kube-scheduler"), true},
		"the other stock program's":     {writeBy(user.KubeScheduler, admission.Update, leases, "kube-system", "kube-controller-manager"), false},
		"the API server's":              {writeBy(user.APIServerUser, admission.Update, leases, "kube-system", "apiserver-one"), true},
		"another API server's":          {writeBy(user.APIServerUser, admission.Update, leases, "kube-system", "apiserver-two"), false},
		"a unit's":                      {writeBy("unit", admission.Update, leases, "leases", "far"), true},
		"a unit's additional Lease":     {writeBy("unit", admission.Update, leases, "leases", "more"), true},
		"a unit on another's":           {writeBy("unit", admission.Update, leases, "leases", "greeter"), false},
		"a tenant with a unit's naming": {writeBy("tenant", admission.Update, leases, "tenant", "far"), false},
	} {
		for _, intercept := range []bool{false, true} {
			plugin := &dynamicPlugin{
				Interface:       validator(func(admission.Attributes) error { return errors.New("refused") }),
				interceptLeases: intercept, users: users, failures: newAdmissionFailures(),
			}
			if err := plugin.Validate(t.Context(), c.write, nil); (err == nil) != (c.exempt && !intercept) {
				t.Errorf("%s, with interceptLeases %v: got %v", name, intercept, err)
			}
		}
	}
}

func TestWhichWebhookFailuresAreProblems(t *testing.T) {
	const replicaSets = "system:serviceaccount:kube-system:replicaset-controller"
	pod := func(name string) admission.Attributes {
		return writeBy(name, admission.Create, corev1.Resource("pods"), "tenant", "pod")
	}
	down := func(admission.Attributes) error {
		return apierrors.NewInternalError(&webhookutil.ErrCallingWebhook{WebhookName: "hook", Reason: errors.New("refused")})
	}
	denies := func(admission.Attributes) error { return webhookerrors.ToStatusErr("hook", nil) }
	ignoredAfter := func(delay time.Duration) validator {
		return func(write admission.Attributes) error {
			<-time.After(delay)
			return write.AddAnnotation(validatingwebhook.ValidatingAuditAnnotationFailedOpenKeyPrefix+"round_0_index_0", "hook")
		}
	}
	for name, c := range map[string]struct {
		write   admission.Attributes
		webhook validator
		shown   bool
	}{
		"down for a controller":        {pod(replicaSets), down, true},
		"down for a tenant":            {pod("ada"), down, false},
		"denying a tenant's pod":       {pod(replicaSets), denies, false},
		"denying a controller account": {writeBy(user.KubeControllerManager, admission.Create, corev1.Resource("serviceaccounts"), "kube-system", "x"), denies, true},
		"ignored at once":              {pod(replicaSets), ignoredAfter(0), false},
		"ignored after a timeout":      {pod(replicaSets), ignoredAfter(time.Second), true},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				plugin := &dynamicPlugin{name: validatingwebhook.PluginName, users: testUsers(t), failures: newAdmissionFailures()}
				shownAfter := func(webhook validator, write admission.Attributes) bool {
					plugin.Interface = webhook
					_ = plugin.Validate(t.Context(), write, nil) // only the record matters here
					return plugin.failures.current(time.Now())[admissionRule{plugin: plugin.name, name: "hook"}] != ""
				}
				admits := func(admission.Attributes) error { return nil }
				if got := shownAfter(c.webhook, c.write); got != c.shown {
					t.Fatalf("shown: %v", got)
				}
				if got := shownAfter(admits, pod(greeter)); got != c.shown {
					t.Error("a write that the webhook may not match cleared the failure")
				}
				if shownAfter(admits, c.write) {
					t.Error("the failure outlasts a successful retry")
				}
				shownAfter(c.webhook, c.write)
				if len(plugin.failures.current(time.Now().Add(failureLifetime+time.Second))) > 0 {
					t.Error("the failure does not expire")
				}
			})
		})
	}
}
