package status

import (
	"net/http"
	"slices"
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

// guard authenticates and authorizes as the stock components do, by asking the
// API server, except that certificates of the two built-in groups need no answer.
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

func (g *guard) protect(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		if code := g.decide(request); code != http.StatusOK {
			http.Error(w, http.StatusText(code), code)
			return
		}
		next.ServeHTTP(w, request)
	})
}

func (g *guard) decide(request *http.Request) int {
	if g.authenticator == nil {
		return http.StatusUnauthorized
	}
	caller, known, err := g.authenticator.AuthenticateRequest(request)
	if err != nil || !known {
		return http.StatusUnauthorized
	}
	if groups := caller.User.GetGroups(); slices.Contains(groups, user.SystemPrivilegedGroup) || slices.Contains(groups, user.MonitoringGroup) {
		return http.StatusOK
	}
	decision, _, _ := g.authorizer.Authorize(request.Context(), authorizer.AttributesRecord{User: caller.User, Verb: "get", Path: request.URL.Path})
	if decision != authorizer.DecisionAllow {
		return http.StatusForbidden
	}
	return http.StatusOK
}
