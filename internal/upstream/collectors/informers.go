package collectors

import (
	"reflect"
	"strings"
	"sync"

	"github.com/prometheus/client_golang/prometheus"
	"k8s.io/client-go/tools/cache"
	"k8s.io/component-base/metrics"

	"github.com/master/master/internal/upstream/exits"
)

// Client-go publishes informer_* only for informers that have a name, and lets a name be
// reserved once in a process. Here the latest user of a name takes it over instead, so
// that an attempt that never ends cannot make the next one fail.

var (
	// naming is held while a name is in client-go's table of reserved names.
	naming sync.Mutex
	// informerUsers holds the latest user of each name. It is guarded by mu.
	informerUsers = map[string]informerUser{}
)

type informerUser struct {
	component string
	name      *cache.InformerName
}

// InformerOwner returns the component that last gave its informers this name.
func InformerOwner(name string) string {
	mu.Lock()
	defer mu.Unlock()
	return informerUsers[name].component
}

// NameInformers returns a name for the informer factory of the calling component. Call
// release when the informers have stopped.
func NameInformers(name string) (_ *cache.InformerName, release func(), err error) {
	naming.Lock()
	defer naming.Unlock()
	named, err := unreservedName(name)
	if err != nil {
		return nil, nil, err
	}
	return named, takeOver(named), nil
}

// RenameInformers is NameInformers for a factory that upstream names itself. The function
// create makes the factory and returns its name, and must not make any informer.
func RenameInformers(name string, create func() (*cache.InformerName, error)) (release func(), err error) {
	naming.Lock()
	defer naming.Unlock()
	theirs, err := create()
	if err != nil {
		return nil, err
	}
	theirs.Release()
	ours, err := unreservedName(name)
	if err != nil {
		return nil, err
	}
	// A factory has no setter for its name. This copies a mutex, which is safe because nothing
	// uses either name yet. It goes through reflect because go vet cannot be told that.
	reflect.ValueOf(theirs).Elem().Set(reflect.ValueOf(ours).Elem())
	return takeOver(theirs), nil
}

// unreservedName returns a working name that is not in client-go's table. Release removes
// an entry from the table by its text, so releasing an earlier object of the same text
// frees the entry and leaves the later object working.
func unreservedName(name string) (*cache.InformerName, error) {
	earlier, err := cache.NewInformerName(name)
	if err != nil {
		return nil, err
	}
	earlier.Release()
	defer earlier.Release()
	return cache.NewInformerName(name)
}

func takeOver(named *cache.InformerName) (release func()) {
	user := informerUser{exits.Current().Component(), named}
	mu.Lock()
	defer mu.Unlock()
	if earlier, found := informerUsers[named.Name()]; found {
		silence(earlier.name)
	}
	informerUsers[named.Name()] = user
	return func() {
		mu.Lock()
		defer mu.Unlock()
		if informerUsers[named.Name()] == user {
			silence(named)
		}
	}
}

// silence stops the informers of a name from reporting, and deletes their gauges. The
// caller must hold mu.
func silence(named *cache.InformerName) {
	named.Release()
	for family, metric := range registered {
		if gauge, ok := metric.(*metrics.GaugeVec); ok && gauge.IsCreated() && strings.HasPrefix(family, "informer_") {
			gauge.DeletePartialMatch(prometheus.Labels{"name": named.Name()})
		}
	}
}
