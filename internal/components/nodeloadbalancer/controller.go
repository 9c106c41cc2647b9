package nodeloadbalancer

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/kubernetes/scheme"
	coreclient "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/tools/record"

	"github.com/master/master/internal/files/abridge"
	"github.com/master/master/internal/kube/reconcile"
	"github.com/master/master/pkg/component"
)

// batchDelay gathers the frequent changes of nodes and endpoints into one pass. A changed
// Service does not wait, because it may have gained a port that the hosts need.
const batchDelay = 200 * time.Millisecond

// everyService is the queue's only key. Services compete for ports, so a pass decides for all.
var everyService = cache.ObjectName{Name: "services"}

type controller struct {
	client   kubernetes.Interface
	caches   informers.SharedInformerFactory
	reserved map[port]string
	events   record.EventRecorder
}

func run(ctx context.Context, attempt component.Attempt, reserved map[port]string) error {
	client, err := kubernetes.NewForConfig(attempt.ClientConfig())
	if err != nil {
		return err
	}
	ctx, cancel := context.WithCancel(ctx)
	c := &controller{client: client, caches: informers.NewSharedInformerFactory(client, 0), reserved: reserved}
	defer c.caches.Shutdown()
	defer cancel()
	queue := reconcile.NewQueue("node_loadbalancer")
	defer queue.ShutDown()
	for informer, delay := range map[cache.SharedInformer]time.Duration{
		c.caches.Core().V1().Services().Informer():            0,
		c.caches.Core().V1().Nodes().Informer():               batchDelay,
		c.caches.Discovery().V1().EndpointSlices().Informer(): batchDelay,
	} {
		changed := func(any) { queue.AddAfter(everyService, delay) }
		if _, err := informer.AddEventHandler(cache.ResourceEventHandlerFuncs{
			AddFunc: changed, DeleteFunc: changed, UpdateFunc: func(_, object any) { changed(object) },
		}); err != nil {
			return err
		}
	}
	c.caches.Start(ctx.Done())
	if err := c.caches.WaitForCacheSyncWithContext(ctx).AsError(); err != nil {
		return err
	}
	return attempt.Lead(ctx, func(ctx context.Context, ready func()) error {
		events := record.NewBroadcaster(record.WithContext(ctx))
		defer events.Shutdown()
		events.StartRecordingToSink(&coreclient.EventSinkImpl{Interface: client.CoreV1().Events(metav1.NamespaceAll)})
		c.events = events.NewRecorder(scheme.Scheme, corev1.EventSource{Component: "master-" + Name})
		ready()
		return queue.Run(ctx, 1, c.pass)
	})
}

func (c *controller) observe() cluster {
	// A lister fails only for a bad selector.
	services, _ := c.caches.Core().V1().Services().Lister().List(labels.Everything())
	nodes, _ := c.caches.Core().V1().Nodes().Lister().List(labels.Everything())
	endpointSlices, _ := c.caches.Discovery().V1().EndpointSlices().Lister().List(labels.Everything())
	endpoints := map[cache.ObjectName][]*discoveryv1.EndpointSlice{}
	for _, slice := range endpointSlices {
		service := cache.NewObjectName(slice.Namespace, slice.Labels[discoveryv1.LabelServiceName])
		endpoints[service] = append(endpoints[service], slice)
	}
	return cluster{services, nodes, endpoints}
}

// pass brings every Service's status up to date. A write that fails holds up no other.
func (c *controller) pass(ctx context.Context, _ cache.ObjectName) error {
	observed := c.observe()
	var errs []error
	for _, a := range observed.assign(c.reserved) {
		written, err := c.write(ctx, a.service, a.status())
		errs = append(errs, err)
		if written && len(a.addresses) == 0 {
			c.events.Event(a.service, corev1.EventTypeWarning, a.reason, a.problem)
		} else if written {
			c.events.Event(a.service, corev1.EventTypeNormal, reasonAssigned, "Serving on "+abridge.Text(strings.Join(a.addresses, separator)))
		}
	}
	for _, service := range observed.services {
		if !isOurs(service) {
			_, err := c.write(ctx, service, withoutConditions(service))
			errs = append(errs, err)
		}
	}
	return errors.Join(errs...)
}

func (c *controller) write(ctx context.Context, service *corev1.Service, status corev1.ServiceStatus) (written bool, err error) {
	if equality.Semantic.DeepEqual(service.Status, status) {
		return false, nil
	}
	service = service.DeepCopy()
	service.Status = status
	_, err = c.client.CoreV1().Services(service.Namespace).UpdateStatus(ctx, service, metav1.UpdateOptions{FieldManager: "master-" + Name})
	switch {
	case apierrors.IsConflict(err) || apierrors.IsNotFound(err):
		return false, nil // the Service has changed, which starts another pass
	case err != nil:
		return false, fmt.Errorf("writing the status of the Service %s: %w", cache.MetaObjectToName(service), err)
	}
	return true, nil
}
