package split

import (
	"bytes"
	"context"
	"errors"
	"fmt"

	authenticationv1 "k8s.io/api/authentication/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	certificatesv1 "k8s.io/api/certificates/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/yaml"

	"github.com/master/master/internal/kube/rbac"
)

// grant applies the unit's rights, and records them in rbac.yaml.
func (u *unit) grant(ctx context.Context, admin *rest.Config) error {
	if len(u.grants) == 0 {
		return nil
	}
	var documents [][]byte
	for _, grant := range u.grants {
		if err := grant.Apply(ctx, admin); err != nil {
			return fmt.Errorf("%w; a unit cannot work without these objects, so allow that write and run `master split` again", err)
		}
		for _, object := range grant.Objects() {
			document, err := yaml.Marshal(object)
			if err != nil {
				return err
			}
			documents = append(documents, document)
		}
	}
	u.files.Add("rbac.yaml", bytes.Join(documents, []byte("---\n")))
	return nil
}

// processGrant returns the permissions that the unit's process needs besides the
// component's: to check the callers of its status port, record events, and renew
// its certificate.
func (u *unit) processGrant() rbac.Grant {
	grant := rbac.Grant{
		Name: u.Component + rbac.UnitSuffix, User: u.component.User,
		Rules: []rbacv1.PolicyRule{
			rbac.Rule(authenticationv1.GroupName, "tokenreviews", "create"),
			rbac.Rule(authorizationv1.GroupName, "subjectaccessreviews", "create"),
			rbac.Rule(certificatesv1.GroupName, "certificatesigningrequests", "create", "get", "list", "watch"),
		},
		NamespaceRules: map[string][]rbacv1.PolicyRule{
			u.plan.Client.Election.ResourceNamespace: {rbac.Rule(corev1.GroupName, "events", "create", "patch")},
		},
	}
	publishedCA := rbac.Rule(corev1.GroupName, "configmaps", "get", "list", "watch")
	publishedCA.ResourceNames = []string{"extension-apiserver-authentication"}
	grant.NamespaceRules[metav1.NamespaceSystem] = append(grant.NamespaceRules[metav1.NamespaceSystem], publishedCA)
	return grant
}

// UpdateRights brings the rights of the units that run master up to those that this release
// declares, so that a unit goes on working after an upgrade.
func (s *Splitter) UpdateRights(ctx context.Context) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	running := s.Spec()
	recorded, _ := running.Units().List() // the status reports a damaged record
	var errs []error
	for _, record := range recorded {
		// A component that the master runs writes its own rights.
		if record.Stock || running.Runs(record.Component) {
			continue
		}
		// The component's files may be on the unit's host only, and then its rights stay as they are.
		if u := newUnit(running, Request{Component: record.Component}); u.configure(ctx) == nil {
			for _, grant := range u.plan.Grants {
				errs = append(errs, rbac.Write(ctx, s.Admin, grant.Objects(), true))
			}
		}
	}
	return errors.Join(errs...)
}
