// Package namespacesecurity is the component that gives each namespace a range
// of UIDs and an SELinux label that no other has.
package namespacesecurity

import (
	"context"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	coreinformers "k8s.io/client-go/informers/core/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/kubernetes/scheme"
	coreclient "k8s.io/client-go/kubernetes/typed/core/v1"
	corelisters "k8s.io/client-go/listers/core/v1"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/tools/record"

	"github.com/master/master/internal/files/configfile"
	"github.com/master/master/internal/kube/rbac"
	"github.com/master/master/internal/kube/reconcile"
	"github.com/master/master/pkg/component"
	"github.com/master/master/pkg/config"
)

// Name is the component's name.
const Name = "namespace-security"

// New returns the component.
func New(settings config.NamespaceSecurity, origins configfile.Origins) component.Component {
	ownMark := rbac.Rule(corev1.GroupName, "configmaps", "get", "update")
	ownMark.ResourceNames = []string{markName}
	return component.Component{
		Name: Name,
		Rules: []rbacv1.PolicyRule{
			rbac.Rule(corev1.GroupName, "namespaces", "list", "watch", "update"),
			rbac.Rule(corev1.GroupName, "events", "create", "patch"),
		},
		NamespaceRules: map[string][]rbacv1.PolicyRule{metav1.NamespaceSystem: {rbac.Rule(corev1.GroupName, "configmaps", "create"), ownMark}},
		Configure: func() (component.Plan, error) {
			uidRange := origins.Arg("uid-range", settings.UIDRange, "namespaceSecurity.uidRange")
			uids, err := parsePool(settings.UIDRange)
			if err != nil {
				return component.Plan{}, fmt.Errorf("%s: namespaceSecurity.uidRange: %w", uidRange.Origin, err)
			}
			return component.Plan{
				Settings: append(origins.ClientArgs("namespaceSecurity", settings.Client),
					uidRange,
					origins.Arg("reuse-after", settings.ReuseAfter.String(), "namespaceSecurity.reuseAfter")),
				Run: func(ctx context.Context, attempt component.Attempt) error {
					client, err := kubernetes.NewForConfig(attempt.ClientConfig())
					if err != nil {
						return err
					}
					return attempt.Lead(ctx, func(ctx context.Context, ready func()) error {
						return work(ctx, ready, client, uids, settings.ReuseAfter)
					})
				},
			}, nil
		},
	}
}

// work starts its informer within the term, because a standby's cache could lack
// the last ranges that the previous leader wrote.
func work(ctx context.Context, ready func(), client kubernetes.Interface, uids pool, reuseAfter time.Duration) error {
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	used, err := readMark(ctx, client.CoreV1().ConfigMaps(metav1.NamespaceSystem))
	if err != nil {
		return err
	}
	events := record.NewBroadcaster(record.WithContext(ctx))
	defer events.Shutdown()
	events.StartRecordingToSink(&coreclient.EventSinkImpl{Interface: client.CoreV1().Events(metav1.NamespaceAll)})
	informer := coreinformers.NewFilteredNamespaceInformer(client, 0, nil, func(list *metav1.ListOptions) {
		if list.ResourceVersion == "0" {
			list.ResourceVersion = "" // the latest, not whatever the server has cached
		}
	})
	a := &allocator{
		pool: uids, ledger: newLedger(uids.blocks, reuseAfter), mark: used, queue: reconcile.NewQueue("namespace_security"),
		client: client.CoreV1().Namespaces(), cached: corelisters.NewNamespaceLister(informer.GetIndexer()),
		events: events.NewRecorder(scheme.Scheme, corev1.EventSource{Component: "master-" + Name}), fail: fail,
	}
	defer a.queue.ShutDown()
	a.ledger.set("earlier terms", uids.below(used.uid))
	a.ledger.set("earlier terms")
	observed, err := informer.AddEventHandler(a.observe())
	if err != nil {
		return err
	}
	err = component.Parallel(ctx,
		func(ctx context.Context) error {
			informer.RunWithContext(ctx)
			return nil
		},
		func(ctx context.Context) error {
			if !cache.WaitFor(ctx, "", observed.HasSyncedChecker()) {
				return nil
			}
			ready()
			// There is only one worker, because the mark is raised one block at a time.
			return a.queue.Run(ctx, 1, a.sync)
		})
	if err != nil {
		return err
	}
	return context.Cause(ctx)
}
