package apiserver

import (
	"net/http"

	coordinationv1 "k8s.io/api/coordination/v1"
	"k8s.io/apiserver/pkg/endpoints/request"
	"k8s.io/apiserver/pkg/server"
	"k8s.io/client-go/tools/cache"

	"github.com/master/master/internal/components"
	"github.com/master/master/internal/election"
)

// reportActivity tells the process what ends its rest: a write that is no heartbeat, or a
// request for a Lease that it may hold. Only authorized requests count.
func reportActivity(cfg *server.Config, host components.Host) {
	addInnerFilter(cfg, func(w http.ResponseWriter, call *http.Request, next http.Handler) {
		switch info, _ := request.RequestInfoFrom(call.Context()); {
		case info != nil && info.APIGroup == coordinationv1.GroupName && info.Resource == "leases":
			// Informers list and watch all Leases, and are no candidates.
			if info.Name != "" || info.Verb == "deletecollection" {
				host.Rivals.Note(call, cache.NewObjectName(info.Namespace, info.Name))
			}
		case election.IsWrite(call.Method):
			host.OnWork()
		}
		next.ServeHTTP(w, call)
	})
}
