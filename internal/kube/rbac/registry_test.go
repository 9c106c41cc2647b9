package rbac

import (
	"bytes"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"
)

// cluster stores what is applied to it, unless its admission hangs or refuses.
type cluster struct {
	mu             sync.Mutex
	objects        map[string][]byte
	writes         int
	hangs, refuses bool
	problem        error
}

func (c *cluster) with(do func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	do()
}

func (c *cluster) RoundTrip(request *http.Request) (*http.Response, error) {
	response, hangs := httptest.NewRecorder(), false
	response.Header().Set("Content-Type", "application/json")
	c.with(func() {
		if request.Method == http.MethodPatch {
			if c.writes, hangs = c.writes+1, c.hangs; hangs || c.refuses {
				response.WriteHeader(http.StatusForbidden)
				return
			}
			c.objects[request.URL.Path], _ = io.ReadAll(request.Body)
		}
		if c.objects[request.URL.Path] == nil {
			response.WriteHeader(http.StatusNotFound)
		}
		response.Body = bytes.NewBuffer(c.objects[request.URL.Path])
	})
	if hangs {
		<-request.Context().Done()
		return nil, request.Context().Err()
	}
	return response.Result(), nil
}

func TestHeldGrant(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const role = "/apis/rbac.authorization.k8s.io/v1/clusterroles/master:greeter"
		c := &cluster{objects: map[string][]byte{}, hangs: true}
		admin := &rest.Config{Host: "localhost", Transport: c, QPS: -1}
		registry := NewRegistry(func(_ string, err error) { c.with(func() { c.problem = err }) })
		grant := Grant{
			Name: "greeter", User: "ada", Lease: cache.NewObjectName("leases", "greeter"),
			Rules: []rbacv1.PolicyRule{Rule("", "pods", "get"), Rule("", "nodes", "get")},
		}
		// expect lets time pass, which in this test takes none, and then checks the cluster.
		expect := func(what string, ok func() bool) {
			t.Helper()
			<-time.After(time.Minute)
			synctest.Wait()
			c.with(func() {
				if !ok() {
					t.Errorf("expected %s; there are %d objects, %d writes, and the problem %v", what, len(c.objects), c.writes, c.problem)
				}
				c.writes = 0
			})
		}

		release := registry.Hold(t.Context(), grant, admin, time.Second)
		expect("a grant in force while admission hangs", func() bool { return len(registry.Of("ada")) == 1 && len(registry.Of("bob")) == 0 })
		release()
		expect("no grant after the release", func() bool { return len(registry.Of("ada")) == 0 })

		c.with(func() { c.hangs, c.refuses = false, true })
		release = registry.Hold(t.Context(), grant, admin, time.Second)
		expect("a problem", func() bool {
			return c.problem != nil && strings.Contains(c.problem.Error(), "ClusterRole master:greeter")
		})
		c.with(func() { c.refuses = false })
		expect("a retry", func() bool { return c.problem == nil && len(c.objects) == len(grant.Objects()) })
		release()

		release = registry.Hold(t.Context(), grant, admin, time.Second)
		expect("no write of unchanged objects", func() bool { return c.writes == 0 })
		release()

		grant.Rules = grant.Rules[:1]
		defer registry.Hold(t.Context(), grant, admin, time.Second)()
		expect("the removal of a rule", func() bool { return c.writes == 1 && !bytes.Contains(c.objects[role], []byte("nodes")) })

		c.with(func() { c.objects[role] = bytes.ReplaceAll(c.objects[role], []byte("pods"), []byte("services")) })
		registry.Recheck()
		expect("another master's rules to stay", func() bool { return c.writes == 0 })
		c.with(func() { delete(c.objects, role) })
		registry.Recheck()
		expect("a deleted role to return", func() bool { return c.writes == 1 && c.objects[role] != nil })
	})
}
