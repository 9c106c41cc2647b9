package harness

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/utils/ptr"
)

const loadLabel = "load"

// Load keeps creating ReplicaSets and Jobs of one pod each, which gives the
// controllers and the scheduler constant work, and remembers what the API server
// has acknowledged.
type Load struct {
	t      testing.TB
	client kubernetes.Interface
	stop   func()
	// size is how many workloads exist at a time.
	size int
	// hurry takes requests for a step ahead of time.
	hurry chan struct{}
	// stepping is held during each step, and during a pause.
	stepping sync.Mutex

	mu           sync.Mutex
	next         int
	acknowledged []int
	lost, failed []error
}

// StartLoad runs until Finish, or the end of the test. Its pods fit on two simulated nodes.
func StartLoad(t testing.TB, client kubernetes.Interface) *Load {
	return startLoad(t, client, 300*time.Millisecond, 150)
}

// StartLightLoad is StartLoad at a fraction of the CPU, for tests that restart components often.
func StartLightLoad(t testing.TB, client kubernetes.Interface) *Load {
	return startLoad(t, client, time.Second, 12)
}

func startLoad(t testing.TB, client kubernetes.Interface, interval time.Duration, size int) *Load {
	ctx, cancel := context.WithCancel(t.Context())
	var running sync.WaitGroup
	l := &Load{t: t, client: client, size: size, hurry: make(chan struct{}, 2), stop: func() { cancel(); running.Wait() }}
	running.Go(func() {
		for ctx.Err() == nil {
			l.stepping.Lock()
			l.step(ctx)
			l.stepping.Unlock()
			select {
			case <-ctx.Done():
			case <-l.hurry:
			case <-time.After(interval):
			}
		}
	})
	t.Cleanup(l.stop)
	return l
}

// Pause makes no request until resume is called, for a fault that is meant to fail requests.
func (l *Load) Pause() (resume func()) {
	l.stepping.Lock()
	return l.stepping.Unlock
}

func (l *Load) step(ctx context.Context) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), Timeout)
	defer cancel()
	l.mu.Lock()
	number, live := l.next, slices.Clone(l.acknowledged)
	l.next++
	l.mu.Unlock()
	err := l.create(ctx, number)
	var retiring error
	if len(live) >= l.size {
		retiring = l.delete(ctx, live[0])
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if err == nil {
		l.acknowledged = append(l.acknowledged, number)
	}
	if len(live) >= l.size {
		l.acknowledged = l.acknowledged[1:]
	}
	if apierrors.IsNotFound(retiring) {
		l.lost = append(l.lost, retiring)
	} else if err = errors.Join(err, retiring); err != nil {
		l.failed = append(l.failed, err)
	}
}

func (l *Load) snapshot() (next int, acknowledged []int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.next, slices.Clone(l.acknowledged)
}

func loadName(number int) string { return fmt.Sprint("load-", number) }

func (l *Load) create(ctx context.Context, number int) (err error) {
	meta := metav1.ObjectMeta{Name: loadName(number)}
	labels := map[string]string{loadLabel: meta.Name}
	template := corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: labels}, Spec: Pod("").Spec}
	if number%2 == 0 {
		_, err = l.client.AppsV1().ReplicaSets(metav1.NamespaceDefault).Create(ctx, &appsv1.ReplicaSet{
			ObjectMeta: meta, Spec: appsv1.ReplicaSetSpec{Selector: &metav1.LabelSelector{MatchLabels: labels}, Template: template},
		}, metav1.CreateOptions{})
		return err
	}
	template.Spec.RestartPolicy = corev1.RestartPolicyNever
	// A finished Job never replaces its pod, and tests count on a constant load.
	template.Annotations = map[string]string{"master/simulated-keep-running": "true"}
	_, err = l.client.BatchV1().Jobs(metav1.NamespaceDefault).Create(ctx, &batchv1.Job{ObjectMeta: meta, Spec: batchv1.JobSpec{Template: template}}, metav1.CreateOptions{})
	return err
}

func (l *Load) delete(ctx context.Context, number int) error {
	options := metav1.DeleteOptions{PropagationPolicy: ptr.To(metav1.DeletePropagationBackground)}
	if number%2 == 0 {
		return l.client.AppsV1().ReplicaSets(metav1.NamespaceDefault).Delete(ctx, loadName(number), options)
	}
	return l.client.BatchV1().Jobs(metav1.NamespaceDefault).Delete(ctx, loadName(number), options)
}

// AwaitProgress waits until a ReplicaSet and a Job made from now on have bound pods.
func (l *Load) AwaitProgress() {
	l.t.Helper()
	from, _ := l.snapshot()
	for range cap(l.hurry) - len(l.hurry) {
		l.hurry <- struct{}{}
	}
	Eventually(l.t, "new work to be done", func() error {
		bound, err := l.bound()
		_, acknowledged := l.snapshot()
		var kinds [2]bool
		for _, number := range acknowledged {
			kinds[number%2] = kinds[number%2] || number >= from && bound[loadName(number)]
		}
		return Unless(kinds[0] && kinds[1], "a ReplicaSet's pod is bound: %t; a Job's: %t (%v)", kinds[0], kinds[1], err)
	})
}

func (l *Load) bound() (map[string]bool, error) {
	pods, err := l.client.CoreV1().Pods(metav1.NamespaceDefault).List(l.t.Context(), metav1.ListOptions{LabelSelector: loadLabel, FieldSelector: "spec.nodeName!="})
	if err != nil {
		return nil, err
	}
	bound := map[string]bool{}
	for _, pod := range pods.Items {
		bound[pod.Labels[loadLabel]] = true
	}
	return bound, nil
}

// Finish stops the load, and requires a bound pod for all that was acknowledged.
// It returns the requests that failed.
func (l *Load) Finish() error {
	l.t.Helper()
	l.stop()
	Must(l.t, errors.Join(l.lost...))
	Must(l.t, Unless(len(l.acknowledged) > 0, "no write was acknowledged: %v", l.failed))
	Eventually(l.t, "every acknowledged workload to have a bound pod", func() error {
		bound, err := l.bound()
		missing := slices.DeleteFunc(slices.Clone(l.acknowledged), func(number int) bool { return bound[loadName(number)] })
		return Unless(len(missing) == 0, "numbers %v have none (%v)", missing, err)
	})
	return errors.Join(l.failed...)
}
