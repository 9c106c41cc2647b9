package statusport

import (
	"cmp"
	"context"
	"net/http"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apiserver/pkg/authentication/authenticator"
	"k8s.io/apiserver/pkg/authentication/authenticatorfactory"
	"k8s.io/apiserver/pkg/authentication/user"
	"k8s.io/apiserver/pkg/authorization/authorizer"
	"k8s.io/apiserver/pkg/authorization/authorizerfactory"
	"k8s.io/apiserver/pkg/server/dynamiccertificates"
	"k8s.io/apiserver/pkg/server/options"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
)

const (
	decisionTTL   = 10 * time.Second
	reviewTimeout = 5 * time.Second
)

// guard delegates authentication and authorization to the API server, as the stock
// components do. Client certificates in system:masters or system:monitoring are checked
// locally.
type guard struct {
	clientCA      dynamiccertificates.CAContentProvider
	authenticator authenticator.Request
	authorizer    authorizer.Authorizer
}

func newGuard(clientCAFile string, cluster *rest.Config) (*guard, error) {
	g := &guard{authorizer: authorizerfactory.NewAlwaysDenyAuthorizer()}
	authentication := authenticatorfactory.DelegatingAuthenticatorConfig{
		CacheTTL: decisionTTL, TokenAccessReviewTimeout: reviewTimeout, WebhookRetryBackoff: options.DefaultAuthWebhookRetryBackoff(),
	}
	if cluster != nil {
		client, err := kubernetes.NewForConfig(cluster)
		if err != nil {
			return nil, err
		}
		authentication.TokenAccessReviewClient = client.AuthenticationV1()
		g.authorizer, err = authorizerfactory.DelegatingAuthorizerConfig{
			SubjectAccessReviewClient: client.AuthorizationV1(), AllowCacheTTL: decisionTTL, DenyCacheTTL: decisionTTL,
			WebhookRetryBackoff: options.DefaultAuthWebhookRetryBackoff(),
		}.New()
		if err != nil {
			return nil, err
		}
		if clientCAFile == "" {
			g.clientCA, err = dynamiccertificates.NewDynamicCAFromConfigMapController(
				"client-ca", metav1.NamespaceSystem, "extension-apiserver-authentication", "client-ca-file", client)
			if err != nil {
				return nil, err
			}
		}
	}
	var err error
	if clientCAFile != "" {
		if g.clientCA, err = dynamiccertificates.NewDynamicCAContentFromFile("client-ca", clientCAFile); err != nil {
			return nil, err
		}
	}
	if g.clientCA == nil {
		return g, nil // nobody can be identified
	}
	authentication.ClientCertificateCAContentProvider = g.clientCA
	g.authenticator, _, err = authentication.New()
	return g, err
}

// permission says who may use a route, in addition to administrators and users whom the
// API server authorizes for the path.
type permission struct {
	// monitoring lets in the system:monitoring group.
	monitoring bool
	// impliedBy is another path whose permission also grants this route.
	impliedBy string
}

var (
	// The stock roles of a Prometheus allow /metrics and nothing below it.
	readsSeries    = permission{monitoring: true, impliedBy: "/metrics"}
	readsResources = permission{monitoring: true}
	debugs         = permission{}
)

func (g *guard) protect(next http.Handler, needed permission) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		if code := g.decide(request, needed); code != http.StatusOK {
			http.Error(w, http.StatusText(code), code)
			return
		}
		next.ServeHTTP(w, request)
	})
}

func (g *guard) decide(request *http.Request, needed permission) int {
	if g.authenticator == nil {
		return http.StatusUnauthorized
	}
	caller, known, err := g.authenticator.AuthenticateRequest(request)
	if err != nil || !known {
		return http.StatusUnauthorized
	}
	groups := caller.User.GetGroups()
	if slices.Contains(groups, user.SystemPrivilegedGroup) || needed.monitoring && slices.Contains(groups, user.MonitoringGroup) {
		return http.StatusOK
	}
	ctx, cancel := context.WithTimeout(request.Context(), reviewTimeout)
	defer cancel()
	for _, path := range slices.Compact([]string{cmp.Or(needed.impliedBy, request.URL.Path), request.URL.Path}) {
		decision, _, err := g.authorizer.Authorize(ctx, authorizer.AttributesRecord{User: caller.User, Verb: strings.ToLower(request.Method), Path: path})
		if decision == authorizer.DecisionAllow {
			return http.StatusOK
		} else if err != nil {
			return http.StatusServiceUnavailable // the API server could not be asked
		}
	}
	return http.StatusForbidden
}
