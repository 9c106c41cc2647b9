package apiserver

import (
	"context"
	"errors"
	"fmt"
	"net/http"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apiserver/pkg/endpoints/deprecation"
	"k8s.io/apiserver/pkg/endpoints/handlers"
	"k8s.io/apiserver/pkg/endpoints/request"
	"k8s.io/apiserver/pkg/warning"
	"k8s.io/kubernetes/cmd/kube-apiserver/app"
	"k8s.io/kubernetes/pkg/api/legacyscheme"
	kubeprobe "k8s.io/kubernetes/pkg/probe"
	"k8s.io/kubernetes/pkg/registry/core/componentstatus"

	"github.com/master/master/internal/telemetry/leaders"
)

var (
	componentStatuses   = corev1.SchemeGroupVersion.WithResource("componentstatuses")
	componentStatusKind = corev1.SchemeGroupVersion.WithKind("ComponentStatus")
)

// serveComponentStatuses answers for the scheduler and the controllers from their Leases.
// Upstream's storage calls their stock ports on this host, and has no option for another
// source. So its two read handlers are replaced, behind authorization and the audit log.
func serveComponentStatuses(cfg *app.Config, find func(context.Context) map[string]leaders.Leader) {
	plane := cfg.KubeAPIs.ControlPlane
	if !plane.APIResourceConfigSource.ResourceEnabled(componentStatuses) {
		return
	}
	table := componentstatus.NewStorage(nil).TableConvertor
	scope := &handlers.RequestScope{
		Namer:      handlers.ContextBasedNaming{Namer: meta.NewAccessor(), ClusterScoped: true},
		Serializer: plane.Generic.Serializer, ParameterCodec: legacyscheme.ParameterCodec,
		Creater: legacyscheme.Scheme, Convertor: legacyscheme.Scheme, Typer: legacyscheme.Scheme, TableConvertor: table, //nolint:misspell // upstream spells the field so
		Resource: componentStatuses, Kind: componentStatusKind, MetaGroupVersion: metav1.SchemeGroupVersion,
	}
	example := &corev1.ComponentStatus{}
	example.SetGroupVersionKind(componentStatusKind)

	serve := func(w http.ResponseWriter, call *http.Request, verb string) {
		warning.AddWarning(call.Context(), "", deprecation.WarningMessage(example))
		storage := &componentstatus.REST{TableConvertor: table, GetServersToValidate: func() map[string]componentstatus.Server {
			servers := map[string]componentstatus.Server{}
			for name, leader := range find(call.Context()) {
				servers[name] = leaderCheck(leader)
			}
			for i, etcd := range plane.StorageFactory.Configs() {
				servers[fmt.Sprint("etcd-", i)] = &componentstatus.EtcdServer{Config: etcd}
			}
			return servers
		}}
		if verb == "get" {
			handlers.GetResource(storage, scope)(w, call)
		} else {
			handlers.ListResource(storage, nil, scope, false, 0)(w, call)
		}
	}
	addInnerFilter(&cfg.Aggregator.GenericConfig.Config, func(w http.ResponseWriter, call *http.Request, next http.Handler) {
		if info, ok := request.RequestInfoFrom(call.Context()); ok && readsComponentStatuses(info) {
			serve(w, call, info.Verb)
		} else {
			next.ServeHTTP(w, call)
		}
	})
}

func readsComponentStatuses(info *request.RequestInfo) bool {
	return info.Resource == componentStatuses.Resource && info.APIPrefix == "api" && info.APIVersion == componentStatuses.Version &&
		info.Namespace == "" && info.Subresource == "" && (info.Verb == "get" || info.Verb == "list")
}

// leaderCheck calls a component healthy while some process leads it.
type leaderCheck leaders.Leader

func (l leaderCheck) DoServerCheck() (kubeprobe.Result, string, error) {
	switch l.State {
	case leaders.Here, leaders.Elsewhere:
		return kubeprobe.Success, "ok", nil
	case leaders.Unknown:
		return kubeprobe.Unknown, "", errors.New(l.Detail)
	default:
		return kubeprobe.Failure, "", errors.New(l.Detail)
	}
}
