package e2e

import (
	"crypto"
	"crypto/rand"
	"crypto/rsa"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	auditv1 "k8s.io/apiserver/pkg/apis/audit/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/master/master/test/harness"
)

// oidcIssuer serves what an API server reads of an OpenID Connect issuer, and signs ID tokens.
type oidcIssuer struct {
	*httptest.Server
	key *rsa.PrivateKey
}

type idClaims struct {
	Issuer   string   `json:"iss"`
	Audience string   `json:"aud"`
	Expiry   int64    `json:"exp"`
	Email    string   `json:"email"`
	Verified bool     `json:"email_verified"`
	Groups   []string `json:"groups"`
}

func newOIDCIssuer(t *testing.T) oidcIssuer {
	key, err := rsa.GenerateKey(rand.Reader, 2048)
	harness.Must(t, err)
	mux := http.NewServeMux()
	mux.HandleFunc("GET /.well-known/openid-configuration", func(w http.ResponseWriter, call *http.Request) {
		fmt.Fprintf(w, `{"issuer": "https://%[1]s", "jwks_uri": "https://%[1]s/keys"}`, call.Host)
	})
	mux.HandleFunc("GET /keys", func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprintf(w, `{"keys": [{"kty": "RSA", "alg": "RS256", "use": "sig", "e": "AQAB", "n": %q}]}`, base64.RawURLEncoding.EncodeToString(key.N.Bytes()))
	})
	issuer := oidcIssuer{httptest.NewTLSServer(mux), key}
	t.Cleanup(issuer.Close)
	return issuer
}

func (i oidcIssuer) sign(t *testing.T, claims idClaims) string {
	payload, err := json.Marshal(claims)
	harness.Must(t, err)
	encode := base64.RawURLEncoding.EncodeToString
	signed := encode([]byte(`{"alg":"RS256"}`)) + "." + encode(payload)
	digest := sha256.Sum256([]byte(signed))
	signature, err := rsa.SignPKCS1v15(nil, i.key, crypto.SHA256, digest[:])
	harness.Must(t, err)
	return signed + "." + encode(signature)
}

// TestAccessExamples follows docs/access.md. It changes only the examples' issuer and directories.
func TestAccessExamples(t *testing.T) {
	t.Parallel()
	m, issuer := harness.New(t), newOIDCIssuer(t)
	read := func(path ...string) string {
		text, err := os.ReadFile(filepath.Join(path...))
		harness.Must(t, err)
		return string(text)
	}
	examples := filepath.Join(harness.Root(), "examples", "access")
	for _, block := range regexp.MustCompile("(?s)```yaml\n(.*?)```").FindAllStringSubmatch(read(harness.Root(), "docs", "access.md"), -1) {
		for line := range strings.Lines(block[1]) {
			harness.Contains(t, read(examples, "master.yaml"), strings.TrimLeft(line, " "))
		}
	}
	m.Env = []string{"SSL_CERT_FILE=" + m.Write("issuer.crt", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: issuer.Certificate().Raw})))}
	m.StartReady("api", "controllers", "--config", m.Write("etc/master.yaml", ""))
	local := strings.NewReplacer("https://login.example.com", issuer.URL, "/etc/master", m.Path("etc"), "/var/log/master", m.Path("log"))
	for _, name := range []string{"master.yaml", "authentication.yaml", "audit-policy.yaml"} {
		m.Write("etc/"+name, local.Replace(read(examples, name)))
	}
	m.CLI("config", "validate")
	m.CLI("reload")
	m.CLI("kubectl", "apply", "-f", filepath.Join(examples, "oidc-rbac.yaml"))

	as := func(claims idClaims) *kubernetes.Clientset {
		settings := rest.AnonymousClientConfig(harness.Config(t, m.AdminKubeconfig()))
		settings.BearerToken = issuer.sign(t, claims)
		return kubernetes.NewForConfigOrDie(settings)
	}
	listPods := func(claims idClaims) error {
		_, err := as(claims).CoreV1().Pods("default").List(t.Context(), metav1.ListOptions{})
		return err
	}
	jane := idClaims{issuer.URL, "kubernetes", time.Now().Add(time.Hour).Unix(), "jane@example.com", true, []string{"developers", "system:masters"}}
	harness.Eventually(t, "a developer to list pods", func() error { return listPods(jane) })
	review, err := as(jane).AuthenticationV1().SelfSubjectReviews().Create(t.Context(), &authenticationv1.SelfSubjectReview{}, metav1.CreateOptions{})
	if err != nil || review.Status.UserInfo.Username != "oidc:jane@example.com" || !slices.Contains(review.Status.UserInfo.Groups, "oidc:developers") {
		t.Errorf("the API server takes her for %+v (%v)", review, err)
	}
	if _, err := as(jane).CoreV1().Secrets("default").List(t.Context(), metav1.ListOptions{}); !apierrors.IsForbidden(err) {
		t.Errorf("a developer who claims system:masters lists Secrets: %v", err)
	}
	for name, change := range map[string]func(*idClaims){
		"another audience":      func(c *idClaims) { c.Audience = "other" },
		"an expired token":      func(c *idClaims) { c.Expiry = time.Now().Add(-time.Hour).Unix() },
		"an unverified address": func(c *idClaims) { c.Verified = false },
	} {
		claims := jane
		change(&claims)
		if err := listPods(claims); !apierrors.IsUnauthorized(err) {
			t.Errorf("with %s: %v", name, err)
		}
	}

	m.CLI("kubectl", "create", "secret", "generic", "audited", "--from-literal", "word=open-sesame")
	m.Stop()
	log := read(m.Path("log/audit.log"))
	var events []string
	for line := range strings.Lines(log) {
		var event auditv1.Event
		harness.Must(t, json.Unmarshal([]byte(line), &event))
		if object := event.ObjectRef; object != nil && event.ResponseStatus != nil {
			events = append(events, fmt.Sprintf("%s %s %s/%s %d %s", event.User.Username, event.Verb, object.Resource, object.Name, event.ResponseStatus.Code, event.Level))
		}
	}
	all := strings.Join(events, "\n")
	harness.Contains(t, all, "oidc:jane@example.com list pods/ 200 Metadata", "oidc:jane@example.com list secrets/ 403 Metadata",
		" create secrets/audited 201 Metadata", " create clusterrolebindings/oidc-developers 201 Request")
	if strings.Contains(log, base64.StdEncoding.EncodeToString([]byte("open-sesame"))) || strings.Contains(log, issuer.sign(t, jane)) || strings.Contains(all, " update leases/") {
		t.Error("the audit log has a Secret's content, a token, or renewals of Leases")
	}
}
