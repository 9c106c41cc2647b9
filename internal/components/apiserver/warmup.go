package apiserver

import (
	"context"
	"net/http"
	"time"

	"k8s.io/apiserver/pkg/server"
	rbacinformers "k8s.io/client-go/informers/rbac/v1"
	"k8s.io/client-go/tools/cache"
)

// maxWarmUp bounds the wait, so that an administrator can reach a server whose
// caches never fill.
const maxWarmUp = 10 * time.Second

// holdUntilAuthorizing delays requests until the RBAC informers have synced. The server
// would otherwise answer Forbidden, which clients treat as final.
func holdUntilAuthorizing(cfg *server.Config, rbac rbacinformers.Interface) {
	caches := []cache.DoneChecker{
		rbac.Roles().Informer().HasSyncedChecker(), rbac.RoleBindings().Informer().HasSyncedChecker(),
		rbac.ClusterRoles().Informer().HasSyncedChecker(), rbac.ClusterRoleBindings().Informer().HasSyncedChecker(),
	}
	inner := cfg.BuildHandlerChainFunc
	cfg.BuildHandlerChainFunc = func(api http.Handler, cfg *server.Config) http.Handler {
		next, giveUpAt := inner(api, cfg), time.Now().Add(maxWarmUp)
		return http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
			// Loopback requests are exempt, because the informers use them to sync.
			if time.Now().Before(giveUpAt) && request.TLS != nil && request.TLS.ServerName != server.LoopbackClientServerNameOverride {
				ctx, cancel := context.WithDeadline(request.Context(), giveUpAt)
				cache.WaitFor(ctx, "", caches...)
				cancel()
			}
			next.ServeHTTP(w, request)
		})
	}
}
