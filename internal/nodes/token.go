// Package nodes lets a stock kubelet join the cluster. It manages bootstrap tokens,
// publishes what `kubeadm join` reads, and generates the files for joining without kubeadm.
package nodes

import (
	"context"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/client-go/kubernetes"
	tokenapi "k8s.io/cluster-bootstrap/token/api"
	tokenutil "k8s.io/cluster-bootstrap/token/util"
	"k8s.io/cluster-bootstrap/util/secrets"
	"k8s.io/cluster-bootstrap/util/tokens"
)

// Token describes a bootstrap token, without its secret.
type Token struct {
	ID string `json:"id"`
	// Expires is zero for a token that never expires. Master creates no such tokens.
	Expires     time.Time `json:"expires,omitzero"`
	Description string    `json:"description,omitempty"`

	// signs is set if the token signs cluster-info, as discovery by token needs.
	signs bool
}

// Expired reports whether the API server refuses the token for its age.
func (t Token) Expired() bool { return !t.Expires.IsZero() && t.Expires.Before(time.Now()) }

// CreateToken returns a new token, as ID.SECRET. After Publisher.Update or AllowJoining, it
// admits nodes until it expires.
func CreateToken(ctx context.Context, client kubernetes.Interface, expires time.Time, description string) (string, error) {
	token, err := tokenutil.GenerateBootstrapToken()
	if err != nil {
		return "", err
	}
	id, secret, err := tokens.ParseToken(token)
	if err != nil {
		return "", err
	}
	_, err = client.CoreV1().Secrets(metav1.NamespaceSystem).Create(ctx, &corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{Name: tokenutil.BootstrapTokenSecretName(id)},
		Type:       tokenapi.SecretTypeBootstrapToken,
		StringData: map[string]string{
			tokenapi.BootstrapTokenIDKey:               id,
			tokenapi.BootstrapTokenSecretKey:           secret,
			tokenapi.BootstrapTokenExpirationKey:       expires.UTC().Format(time.RFC3339),
			tokenapi.BootstrapTokenDescriptionKey:      description,
			tokenapi.BootstrapTokenUsageAuthentication: "true",
			tokenapi.BootstrapTokenUsageSigningKey:     "true",
			tokenapi.BootstrapTokenExtraGroupsKey:      tokenGroup,
		},
	}, metav1.CreateOptions{})
	return token, err
}

// ListTokens returns every bootstrap token, whoever made it.
func ListTokens(ctx context.Context, client kubernetes.Interface) ([]Token, error) {
	stored, err := client.CoreV1().Secrets(metav1.NamespaceSystem).List(ctx, metav1.ListOptions{
		FieldSelector: fields.OneTermEqualSelector("type", string(tokenapi.SecretTypeBootstrapToken)).String(),
	})
	if err != nil {
		return nil, err
	}
	found := []Token{}
	for _, secret := range stored.Items {
		id, ok := secrets.ParseName(secret.Name)
		if !ok {
			continue // the API server ignores this Secret too
		}
		token := Token{ID: id, Description: secrets.GetData(&secret, tokenapi.BootstrapTokenDescriptionKey)}
		token.signs = secrets.GetData(&secret, tokenapi.BootstrapTokenUsageSigningKey) == "true"
		if text := secrets.GetData(&secret, tokenapi.BootstrapTokenExpirationKey); text != "" {
			if token.Expires, err = time.Parse(time.RFC3339, text); err != nil {
				token.Expires = secret.CreationTimestamp.Time // the API server treats the token as expired
			}
		}
		found = append(found, token)
	}
	return found, nil
}

// TokenID returns the ID in a token, or text itself if that is an ID.
func TokenID(text string) (id string, ok bool) {
	if id, _, err := tokens.ParseToken(text); err == nil {
		return id, true
	}
	return text, tokenutil.IsValidBootstrapTokenID(text)
}

// DeleteToken revokes a token. Nodes that joined with it stay in the cluster.
func DeleteToken(ctx context.Context, client kubernetes.Interface, id string) error {
	err := client.CoreV1().Secrets(metav1.NamespaceSystem).Delete(ctx, tokenutil.BootstrapTokenSecretName(id), metav1.DeleteOptions{})
	if apierrors.IsNotFound(err) {
		return fmt.Errorf("there is no token %s; see `master token list`", id)
	}
	return err
}
