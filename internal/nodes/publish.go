package nodes

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/retry"

	"github.com/master/master/internal/kube/rbac"
)

// Publisher maintains the ConfigMaps that kubeadm reads on a node, and the rights to read them.
// It writes nothing until the cluster has had a token, and anonymous callers can read
// cluster-info only while there is one.
type Publisher struct {
	Admin  *rest.Config
	Client kubernetes.Interface
}

// Update makes the published objects describe cluster.
func (p Publisher) Update(ctx context.Context, cluster Cluster) error {
	return p.publish(ctx, cluster, true)
}

// Repair only creates what is missing, so that masters whose settings differ do not take
// turns to overwrite each other.
func (p Publisher) Repair(ctx context.Context, cluster Cluster) error {
	return p.publish(ctx, cluster, false)
}

func (p Publisher) publish(ctx context.Context, cluster Cluster, update bool) error {
	discoverable, err := p.checkDiscovery(ctx)
	if err != nil {
		return err
	}
	return p.writeAll(ctx, cluster, discoverable, update)
}

func (p Publisher) writeAll(ctx context.Context, cluster Cluster, discoverable, update bool) error {
	rights := slices.Concat(certificateRights(), kubeadmRights())
	if discoverable {
		rights = append(rights, discoveryRights()...)
	} else if published, err := p.wasPublished(ctx); !published {
		return err
	}
	// A ConfigMap that a user has broken must not keep kubelets from renewing their certificates.
	return cmp.Or(p.writeDocuments(ctx, cluster, update), rbac.Write(ctx, p.Admin, rights, update))
}

// hasSigningToken does not rely on the token cleaner, which runs only while the controllers do.
func (p Publisher) hasSigningToken(ctx context.Context) (bool, error) {
	tokens, err := ListTokens(ctx, p.Client)
	return slices.ContainsFunc(tokens, func(token Token) bool { return token.signs && !token.Expired() }), err
}

// wasPublished reports whether the cluster has had a token. Two bindings record that, so
// that either is repaired.
func (p Publisher) wasPublished(ctx context.Context) (bool, error) {
	_, err := p.Client.RbacV1().RoleBindings(metav1.NamespaceSystem).Get(ctx, settingsRole, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		_, err = p.Client.RbacV1().ClusterRoleBindings().Get(ctx, renewalBinding, metav1.GetOptions{})
	}
	return err == nil, ignoreNotFound(err)
}

// checkDiscovery reports whether anonymous callers should be able to read cluster-info, and
// withdraws their right if not.
func (p Publisher) checkDiscovery(ctx context.Context) (discoverable bool, err error) {
	if discoverable, err = p.hasSigningToken(ctx); discoverable || err != nil {
		return discoverable, err
	}
	bindings := p.Client.RbacV1().RoleBindings(metav1.NamespacePublic)
	// Reading first keeps an idle cluster from sending writes to admission and to the audit log.
	if _, err = bindings.Get(ctx, discoveryRole, metav1.GetOptions{}); err == nil {
		err = bindings.Delete(ctx, discoveryRole, metav1.DeleteOptions{})
	}
	if err != nil {
		return false, ignoreNotFound(err)
	}
	// The deleted binding may have been that of a token made meanwhile.
	return p.hasSigningToken(ctx)
}

// writeDocuments carries on after a failure, and returns the first error.
func (p Publisher) writeDocuments(ctx context.Context, cluster Cluster, update bool) (first error) {
	dns, err := FindDNS(ctx, p.Client)
	if err != nil {
		return err
	}
	// The bootstrap signer and other masters write to these ConfigMaps too.
	raced := func(err error) bool { return apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err) }
	for _, d := range cluster.documents(dns) {
		if err := retry.OnError(retry.DefaultBackoff, raced, func() error { return p.write(ctx, d, update) }); err != nil && first == nil {
			first = fmt.Errorf("writing the ConfigMap %s/%s: %w", d.namespace, d.name, err)
		}
	}
	return first
}

func (p Publisher) write(ctx context.Context, d document, update bool) error {
	configMaps := p.Client.CoreV1().ConfigMaps(d.namespace)
	stored, err := configMaps.Get(ctx, d.name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		stored = &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: d.name}}
	} else if err != nil {
		return err
	}
	current := stored.Data[d.key]
	if current != "" && !update {
		return nil
	}
	wanted, err := d.sparingKubeadms(stored).update(current)
	if err != nil {
		return fmt.Errorf("its entry %s cannot be read: %w; correct it, or delete the ConfigMap to have it written anew", d.key, err)
	}
	if wanted == current {
		return nil
	}
	if stored.Data == nil {
		stored.Data = map[string]string{}
	}
	stored.Data[d.key] = wanted
	if stored.UID == "" {
		_, err = configMaps.Create(ctx, stored, metav1.CreateOptions{FieldManager: "master"})
	} else {
		_, err = configMaps.Update(ctx, stored, metav1.UpdateOptions{FieldManager: "master"})
	}
	return err
}

func ignoreNotFound(err error) error {
	if apierrors.IsNotFound(err) {
		return nil
	}
	return err
}
