package keyrotation

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"strings"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/tools/cache"
)

const (
	// probeName is that of a ServiceAccount with no rights, and of its Secret. They exist
	// only while a rotation asks for a token, to see which key signs it.
	probeName = "master-key-probe"
	// controllerTimeout outlasts the expiry of a Lease, and the controllers' start.
	controllerTimeout = 45 * time.Second
)

// signerOf returns the ID of the key that has signed a token, or "" if the token does not say.
func signerOf(token string) string {
	encoded, _, _ := strings.Cut(token, ".")
	text, _ := base64.RawURLEncoding.DecodeString(encoded) // a malformed token names no key
	var header struct {
		KeyID string `json:"kid"`
	}
	_ = json.Unmarshal(text, &header)
	return header.KeyID
}

// trustedKeys returns the IDs of the keys whose tokens the server accepts.
func (c *connection) trustedKeys(ctx context.Context) (sets.Set[string], error) {
	text, err := c.client.Discovery().RESTClient().Get().AbsPath("/openid/v1/jwks").DoRaw(ctx)
	if apierrors.IsNotFound(err) {
		return nil, fmt.Errorf("it publishes its keys only if its first service-account-issuer is an https URL (%w)", err)
	} else if err != nil {
		return nil, err
	}
	var set struct {
		Keys []struct {
			ID string `json:"kid"`
		} `json:"keys"`
	}
	err = json.Unmarshal(text, &set)
	ids := sets.New[string]()
	for _, key := range set.Keys {
		ids.Insert(key.ID)
	}
	return ids, err
}

// withProbeAccount runs use while the probe's ServiceAccount exists.
func (c *connection) withProbeAccount(ctx context.Context, use func() error) error {
	accounts := c.client.CoreV1().ServiceAccounts(metav1.NamespaceSystem)
	_, err := accounts.Create(ctx, &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Name: probeName}}, metav1.CreateOptions{})
	if err != nil && !apierrors.IsAlreadyExists(err) {
		return err
	}
	// If this fails, the next probe reuses the account.
	defer func() { _ = accounts.Delete(context.WithoutCancel(ctx), probeName, metav1.DeleteOptions{}) }()
	return use()
}

// requestedTokenKey returns the ID of the key with which the server signs.
func (c *connection) requestedTokenKey(ctx context.Context) (id string, err error) {
	err = c.withProbeAccount(ctx, func() error {
		token, err := c.client.CoreV1().ServiceAccounts(metav1.NamespaceSystem).CreateToken(ctx, probeName, &authenticationv1.TokenRequest{}, metav1.CreateOptions{})
		if err == nil {
			id = signerOf(token.Status.Token)
		}
		return err
	})
	return id, err
}

// secretTokenKey returns the ID of the key with which the token controller fills in
// Secrets, or "" if no such controller answers.
func (c *connection) secretTokenKey(ctx context.Context) (id string, err error) {
	secrets := c.client.CoreV1().Secrets(metav1.NamespaceSystem)
	err = c.withProbeAccount(ctx, func() error {
		probe, err := secrets.Create(ctx, &corev1.Secret{
			ObjectMeta: metav1.ObjectMeta{GenerateName: probeName + "-", Annotations: map[string]string{corev1.ServiceAccountNameKey: probeName}},
			Type:       corev1.SecretTypeServiceAccountToken,
		}, metav1.CreateOptions{})
		if err != nil {
			return err
		}
		// If this fails, the token controller deletes the Secret with its account.
		defer func() { _ = secrets.Delete(context.WithoutCancel(ctx), probe.Name, metav1.DeleteOptions{}) }()
		_ = wait.PollUntilContextTimeout(ctx, 200*time.Millisecond, controllerTimeout, true, func(ctx context.Context) (bool, error) {
			if filled, err := secrets.Get(ctx, probe.Name, metav1.GetOptions{}); err == nil {
				id = signerOf(string(filled.Data[corev1.ServiceAccountTokenKey]))
			}
			return id != "", nil
		})
		return ctx.Err()
	})
	return id, err
}

// secretsNotSignedBy names the Secrets whose tokens none of the keys has signed. Those tokens never expire.
func (c *connection) secretsNotSignedBy(ctx context.Context, ids sets.Set[string]) (names []string, err error) {
	options := metav1.ListOptions{FieldSelector: fields.OneTermEqualSelector("type", string(corev1.SecretTypeServiceAccountToken)).String(), Limit: pageSize}
	for {
		page, err := c.client.CoreV1().Secrets(metav1.NamespaceAll).List(ctx, options)
		if err != nil {
			return nil, err
		}
		for _, secret := range page.Items {
			if token := secret.Data[corev1.ServiceAccountTokenKey]; len(token) > 0 && !ids.Has(signerOf(string(token))) {
				names = append(names, cache.MetaObjectToName(&secret).String())
			}
		}
		if options.Continue = page.Continue; page.Continue == "" {
			return names, nil
		}
	}
}
