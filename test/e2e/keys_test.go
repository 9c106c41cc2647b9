package e2e

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	clientv3 "go.etcd.io/etcd/client/v3"
	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	apiserverv1 "k8s.io/apiserver/pkg/apis/apiserver/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/util/workqueue"
	"k8s.io/utils/ptr"

	"github.com/master/master/internal/pki"
	"github.com/master/master/internal/pki/keyrotation"
	"github.com/master/master/internal/process/control"
	"github.com/master/master/internal/storage/datadir"
	"github.com/master/master/internal/storage/datastore"
	"github.com/master/master/test/harness"
)

func keyStore(m *harness.Master) pki.Store { return pki.Store(datadir.Dir(m.Dir).PKI()) }

// secretboxKeys returns the keys of a master's Secrets, beginning with the one that encrypts.
func secretboxKeys(t *testing.T, m *harness.Master) []apiserverv1.Key {
	t.Helper()
	config, _, err := keyStore(m).ReadEncryptionConfig()
	harness.Must(t, err)
	return config.Resources[0].Providers[0].Secretbox.Keys
}

// requireStoredWith reads a resource from etcd itself, and checks the key of each value.
func requireStoredWith(t *testing.T, m *harness.Master, resource, key string) {
	t.Helper()
	etcd, err := datastore.Dial(datadir.Dir(m.Dir))
	harness.Must(t, err)
	defer etcd.Close()
	stored, err := etcd.Get(t.Context(), "/registry/"+resource+"/", clientv3.WithPrefix())
	harness.Must(t, err)
	harness.Must(t, harness.Unless(stored.Count > 0, "etcd has no %s", resource))
	for _, entry := range stored.Kvs {
		if !strings.HasPrefix(string(entry.Value), "k8s:enc:"+key) {
			t.Fatalf("%s begins with %.40q, and not with the key %s", entry.Key, entry.Value, key)
		}
	}
}

// requireOnlyNewKey checks that no key or value of old is left, and returns the key that replaced it.
func requireOnlyNewKey(t *testing.T, m *harness.Master, old apiserverv1.Key) apiserverv1.Key {
	t.Helper()
	keys := secretboxKeys(t, m)
	if len(keys) != 1 || keys[0].Name == old.Name {
		t.Fatalf("the file has %d keys, of which the first is %s", len(keys), keys[0].Name)
	}
	files, _ := filepath.Glob(filepath.Join(string(keyStore(m)), "*.*"))
	for _, file := range files {
		if content, _ := os.ReadFile(file); strings.Contains(string(content), old.Secret) {
			t.Errorf("%s still has the old key", file)
		}
	}
	requireStoredWith(t, m, "secrets", "secretbox:v1:"+keys[0].Name+":")
	return keys[0]
}

type tokenHeader struct {
	Algorithm string `json:"alg"`
	KeyID     string `json:"kid"`
}

func headerOf(t *testing.T, token string) (header tokenHeader) {
	t.Helper()
	text, err := base64.RawURLEncoding.DecodeString(strings.Split(token, ".")[0])
	harness.Must(t, err)
	harness.Must(t, json.Unmarshal(text, &header))
	return header
}

// newToken returns a token of the ServiceAccount app, which it creates if need be.
func newToken(t *testing.T, client kubernetes.Interface) string {
	t.Helper()
	accounts := client.CoreV1().ServiceAccounts(metav1.NamespaceDefault)
	if _, err := accounts.Create(t.Context(), &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Name: "app"}}, metav1.CreateOptions{}); !apierrors.IsAlreadyExists(err) {
		harness.Must(t, err)
	}
	token, err := accounts.CreateToken(t.Context(), "app", &authenticationv1.TokenRequest{}, metav1.CreateOptions{})
	harness.Must(t, err)
	return token.Status.Token
}

// newSecretToken has the token controller put a token of that account in a new Secret.
func newSecretToken(t *testing.T, client kubernetes.Interface, name string) string {
	t.Helper()
	_, err := client.CoreV1().Secrets(metav1.NamespaceDefault).Create(t.Context(), &corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{Name: name, Annotations: map[string]string{corev1.ServiceAccountNameKey: "app"}}, Type: corev1.SecretTypeServiceAccountToken,
	}, metav1.CreateOptions{})
	harness.Must(t, err)
	return awaitSecretToken(t, client, name)
}

func awaitSecretToken(t *testing.T, client kubernetes.Interface, name string) (token string) {
	t.Helper()
	harness.Eventually(t, "a token in the Secret "+name, func() error {
		secret, err := client.CoreV1().Secrets(metav1.NamespaceDefault).Get(t.Context(), name, metav1.GetOptions{})
		token = string(secret.Data[corev1.ServiceAccountTokenKey])
		return harness.Unless(token != "", "it has none (%v)", err)
	})
	return token
}

func requireToken(t *testing.T, client kubernetes.Interface, token string, valid bool) {
	t.Helper()
	review, err := client.AuthenticationV1().TokenReviews().Create(t.Context(), &authenticationv1.TokenReview{Spec: authenticationv1.TokenReviewSpec{Token: token}}, metav1.CreateOptions{})
	harness.Must(t, err)
	if review.Status.Authenticated != valid {
		t.Errorf("a token of the key %s: authenticated is %t (%s)", headerOf(t, token).KeyID, !valid, review.Status.Error)
	}
}

// manySecrets is more than a rotation lists at once.
const manySecrets = 520

func createManySecrets(t *testing.T, client kubernetes.Interface) {
	workqueue.ParallelizeUntil(t.Context(), 8, manySecrets, func(i int) {
		name := fmt.Sprint("many-", i)
		secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: name}, StringData: map[string]string{"text": name}, Immutable: ptr.To(i%2 == 0)}
		if _, err := client.CoreV1().Secrets(metav1.NamespacePublic).Create(t.Context(), secret, metav1.CreateOptions{}); err != nil {
			t.Error(err)
		}
	})
}

func requireManySecrets(t *testing.T, client kubernetes.Interface) {
	t.Helper()
	list, err := client.CoreV1().Secrets(metav1.NamespacePublic).List(t.Context(), metav1.ListOptions{})
	harness.Must(t, err)
	harness.Must(t, harness.Unless(len(list.Items) == manySecrets, "%d Secrets are left", len(list.Items)))
	for _, secret := range list.Items {
		if string(secret.Data["text"]) != secret.Name {
			t.Fatalf("the Secret %s has %q", secret.Name, secret.Data)
		}
	}
}

// takeKeyStep takes one of the steps that `master keys rotate` would.
func takeKeyStep(t *testing.T, m *harness.Master, key keyrotation.Kind, first bool) keyrotation.Step {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), harness.Timeout)
	defer cancel()
	step, err := control.Call[keyrotation.Step](ctx, control.Client{Dir: datadir.Dir(m.Dir)}, http.MethodPost, fmt.Sprintf("/keys/rotate?key=%s&first=%t", key, first))
	harness.Must(t, err)
	return step
}

func TestKeyRotation(t *testing.T) {
	t.Parallel()
	m := harness.New(t)
	expectExit(t, m.Try("keys", "rotate"), 2, "encryption or service-account is missing")
	expectExit(t, m.Try("keys", "rotate", "encrypton"), 2, `did you mean "encryption"`)
	expectExit(t, m.Try("keys", "rotate", "encryption"), 1, "not running")
	m.StartReady("api", "controllers")
	client := m.Client()
	createManySecrets(t, client)
	oldKey, oldToken := secretboxKeys(t, m)[0], newToken(t, client)
	oldSecretToken := newSecretToken(t, client, "legacy")
	m.CLI("snapshot", "save", m.Path("before.tar.gz"))

	// While one Secret cannot be rewritten, the old key stays.
	takeKeyStep(t, m, keyrotation.Encryption, true)
	takeKeyStep(t, m, keyrotation.Encryption, false)
	remove := m.InstallDeadWebhook(harness.Webhook{Name: "dead.example.com", SparesKubeSystem: true})
	expectExit(t, m.Try("keys", "rotate", "encryption"), 1, "the old key is kept", "/registry/secrets/default/legacy", "dead.example.com")
	requireManySecrets(t, client)
	remove()
	harness.Contains(t, m.CLI("keys", "rotate", "encryption"), "Continuing", "finished")
	newKey := requireOnlyNewKey(t, m, oldKey)
	requireManySecrets(t, client)

	rotated := m.Try("keys", "rotate", "service-account")
	expectExit(t, rotated, 0, "default/legacy", "never expire")
	oldID, token := headerOf(t, oldToken).KeyID, newToken(t, client)
	newID := headerOf(t, token).KeyID
	if inSecret := headerOf(t, newSecretToken(t, client, "later")).KeyID; newID == oldID || inSecret != newID || !strings.Contains(rotated.Stdout, newID) {
		t.Errorf("the key was %s, and is %s for requests and %s for Secrets: %s", oldID, newID, inSecret, rotated.Stdout)
	}
	for _, valid := range []string{oldToken, oldSecretToken, token} {
		requireToken(t, client, valid, true)
	}
	if count := strings.Count(textOf(t, keyStore(m).ServiceAccountKey()), "BEGIN EC PRIVATE KEY"); count != 1 {
		t.Errorf("the file has %d private keys", count)
	}

	expectExit(t, m.Try("keys", "drop", "service-account"), 1, "nothing has changed", "default/legacy", "pods may hold", "--force")
	m.CLI("kubectl", "patch", "secret", "legacy", "-p", `{"data":{"token":null}}`) // as the note advises
	reissued := awaitSecretToken(t, client, "legacy")
	m.CLI("keys", "drop", "service-account", "--force")
	requireToken(t, client, oldToken, false)
	requireToken(t, client, token, true)
	requireToken(t, client, reissued, true)
	m.Stop()
	for _, key := range []apiserverv1.Key{oldKey, newKey} {
		if strings.Contains(m.Log(), key.Secret) {
			t.Errorf("the log has the key %s", key.Name)
		}
	}

	m.CLI("snapshot", "restore", m.Path("before.tar.gz"))
	own := m.Write("own.yaml", textOf(t, keyStore(m).EncryptionConfig()))
	m.StartReady("api", "--apiserver-arg", "encryption-provider-config="+own)
	requireManySecrets(t, client)
	requireToken(t, client, oldToken, true)
	expectExit(t, m.Try("keys", "rotate", "encryption"), 1, own, "Keys of your own")
	if keys := secretboxKeys(t, m); len(keys) != 1 || keys[0] != oldKey {
		t.Error("the restored file does not have just the key of its time")
	}
}
