package harness

import (
	"context"
	"crypto/rand"
	"strings"
	"sync"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/kubernetes"
)

// Ledger writes to a cluster, and remembers which writes were acknowledged.
type Ledger struct {
	mu           sync.Mutex
	acknowledged []string
	last         time.Time
	trouble      Trouble
}

// Trouble is what the writers have noticed.
type Trouble struct {
	Failures []error
	// LongestPause is the longest time between two acknowledged writes.
	LongestPause time.Duration
}

// Write creates a ConfigMap that holds size random bytes.
func (l *Ledger) Write(ctx context.Context, client kubernetes.Interface, size int) error {
	ctx, cancel := context.WithTimeout(ctx, 20*time.Second)
	defer cancel()
	entry := &corev1.ConfigMap{
		ObjectMeta: metav1.ObjectMeta{Name: strings.ToLower(rand.Text()), Labels: map[string]string{"ledger": "true"}},
		BinaryData: map[string][]byte{"data": make([]byte, size)},
	}
	rand.Read(entry.BinaryData["data"])
	_, err := client.CoreV1().ConfigMaps(metav1.NamespaceDefault).Create(ctx, entry, metav1.CreateOptions{})
	l.mu.Lock()
	defer l.mu.Unlock()
	if err != nil {
		l.trouble.Failures = append(l.trouble.Failures, err)
		return err
	}
	if !l.last.IsZero() {
		l.trouble.LongestPause = max(l.trouble.LongestPause, time.Since(l.last))
	}
	l.acknowledged, l.last = append(l.acknowledged, entry.Name), time.Now()
	return nil
}

// During returns what a running Load notices of a change to the cluster.
func (l *Ledger) During(t testing.TB, change func()) Trouble {
	t.Helper()
	take := func() (trouble Trouble) {
		l.AwaitMore(t)
		l.mu.Lock()
		defer l.mu.Unlock()
		trouble, l.trouble = l.trouble, Trouble{}
		return trouble
	}
	take()
	change()
	return take()
}

// Load keeps writing, through any failure, until stop is called or the test ends.
func (l *Ledger) Load(t testing.TB, client kubernetes.Interface) (stop func()) {
	ctx, cancel := context.WithCancel(t.Context())
	var writers sync.WaitGroup
	for range 3 {
		writers.Go(func() {
			for ctx.Err() == nil {
				_ = l.Write(ctx, client, 100) // a failed write is not recorded
				time.Sleep(20 * time.Millisecond)
			}
		})
	}
	stop = func() {
		cancel()
		writers.Wait()
	}
	t.Cleanup(stop)
	return stop
}

// Names lists the acknowledged writes.
func (l *Ledger) Names() []string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.acknowledged[:len(l.acknowledged):len(l.acknowledged)]
}

// AwaitMore waits until further writes have been acknowledged.
func (l *Ledger) AwaitMore(t testing.TB) {
	t.Helper()
	want := len(l.Names()) + 10
	Eventually(t, "writes to be acknowledged", func() error { return Unless(len(l.Names()) >= want, "there are %d", len(l.Names())) })
}

// Check fails the test if the cluster lacks an acknowledged write.
func (l *Ledger) Check(t testing.TB, client kubernetes.Interface) {
	t.Helper()
	missing := sets.New(l.Names()...)
	if missing.Len() == 0 {
		t.Fatal("no write was acknowledged, so this check shows nothing")
	}
	Eventually(t, "a list of the writes", func() error {
		list, err := client.CoreV1().ConfigMaps(metav1.NamespaceDefault).List(t.Context(), metav1.ListOptions{LabelSelector: "ledger"})
		for _, entry := range list.Items {
			missing.Delete(entry.Name)
		}
		return err
	})
	if missing.Len() > 0 {
		t.Errorf("%d of %d acknowledged writes are lost", missing.Len(), len(l.Names()))
	}
}
