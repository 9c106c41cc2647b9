package apiserver

import (
	"context"

	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apiserver/pkg/authorization/authorizer"
	rbacauthorizer "k8s.io/kubernetes/plugin/pkg/auth/authorizer/rbac"
	"k8s.io/kubernetes/plugin/pkg/auth/authorizer/rbac/bootstrappolicy"

	"github.com/master/master/internal/kube/rbac"
)

// kubeletGrant lets the API server call kubelets, which check it by a SubjectAccessReview.
var kubeletGrant = rbac.Grant{Name: "kubelet-client", User: kubeletClient, ClusterRole: "system:kubelet-api-admin"}

// grantAuthorizer allows what this process's grants declare, whether or not their RBAC
// objects exist. It decides only where the configured authorizers have no opinion, so
// their denials stand. Upstream's union is not used, because it would add our name to the
// reason of every refusal.
type grantAuthorizer struct {
	authorizer.Authorizer
	grantsOf     func(user string) []rbac.Grant
	kubeletRules []rbacv1.PolicyRule
}

func newGrantAuthorizer(configured authorizer.Authorizer, grantsOf func(user string) []rbac.Grant) *grantAuthorizer {
	g := &grantAuthorizer{Authorizer: configured, grantsOf: grantsOf}
	for _, role := range bootstrappolicy.ClusterRoles() {
		if role.Name == kubeletGrant.ClusterRole {
			g.kubeletRules = role.Rules
		}
	}
	return g
}

const grantReason = "allowed by the rights that master declares for this user"

func (g *grantAuthorizer) Authorize(ctx context.Context, request authorizer.Attributes) (authorizer.Decision, string, error) {
	decision, reason, err := g.Authorizer.Authorize(ctx, request)
	if decision == authorizer.DecisionNoOpinion && g.allows(request) {
		return authorizer.DecisionAllow, grantReason, nil
	}
	return decision, reason, err
}

func (g *grantAuthorizer) ConditionsAwareAuthorize(ctx context.Context, request authorizer.Attributes) authorizer.ConditionsAwareDecision {
	decision := g.Authorizer.ConditionsAwareAuthorize(ctx, request)
	if decision.IsNoOpinion() && g.allows(request) {
		return authorizer.ConditionsAwareDecisionFromParts(authorizer.DecisionAllow, grantReason, nil)
	}
	return decision
}

func (g *grantAuthorizer) allows(request authorizer.Attributes) bool {
	if request.GetUser() == nil {
		return false
	}
	user := request.GetUser().GetName()
	if user == kubeletGrant.User && rbacauthorizer.RulesAllow(request, g.kubeletRules...) {
		return true
	}
	for _, grant := range g.grantsOf(user) {
		if rbacauthorizer.RulesAllow(request, grant.RulesIn(request.GetNamespace())...) {
			return true
		}
	}
	return false
}
