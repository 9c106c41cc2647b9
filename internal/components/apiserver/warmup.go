package apiserver

import (
	"context"
	"net/http"
	"sync"
	"time"

	"k8s.io/apiserver/pkg/server"
	rbacinformers "k8s.io/client-go/informers/rbac/v1"
	"k8s.io/client-go/tools/cache"

	"github.com/master/master/internal/components"
)

// maxWarmUp bounds the wait, so that an administrator can reach a server that never
// becomes ready.
const maxWarmUp = 10 * time.Second

// holdUntilWarm delays requests until the RBAC informers have synced. The server would
// otherwise answer Forbidden, which clients treat as final. If no other server can answer,
// requests also wait until this one is ready.
func holdUntilWarm(cfg *server.Config, rbac rbacinformers.Interface, port components.SecurePort, ready <-chan struct{}) {
	caches := []cache.DoneChecker{
		rbac.Roles().Informer().HasSyncedChecker(), rbac.RoleBindings().Informer().HasSyncedChecker(),
		rbac.ClusterRoles().Informer().HasSyncedChecker(), rbac.ClusterRoleBindings().Informer().HasSyncedChecker(),
	}
	// The time counts from the first request, because the server serves none while it is built.
	alone, giveUpAt := port.Holds(), sync.OnceValue(func() time.Time { return time.Now().Add(maxWarmUp) })
	addOuterFilter(cfg, func(w http.ResponseWriter, request *http.Request, next http.Handler) {
		// Loopback requests are exempt, because the server uses them to become ready.
		if time.Now().Before(giveUpAt()) && isExternal(request) {
			ctx, cancel := context.WithDeadline(request.Context(), giveUpAt())
			cache.WaitFor(ctx, "", caches...)
			if alone {
				select {
				case <-ready:
				case <-ctx.Done():
				}
			}
			cancel()
			// Upstream would log errors about a request whose caller has given up.
			if request.Context().Err() != nil {
				return
			}
		}
		next.ServeHTTP(w, request)
	})
}

// isExternal reports whether a request comes from another client than the server's own.
func isExternal(request *http.Request) bool {
	return request.TLS != nil && request.TLS.ServerName != server.LoopbackClientServerNameOverride
}
