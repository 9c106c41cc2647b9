package apiserver

import (
	"crypto/tls"
	"crypto/x509"
	"net/http"
	"net/http/httptest"
	"os"
	"testing"
	"testing/synctest"
	"time"

	apiserverconfig "k8s.io/apiserver/pkg/apis/apiserver"
	"k8s.io/apiserver/pkg/authentication/authenticator"
	"k8s.io/apiserver/pkg/authentication/authenticatorfactory"
	"k8s.io/apiserver/pkg/authentication/request/headerrequest"
	"k8s.io/apiserver/pkg/authentication/user"
	"k8s.io/apiserver/pkg/server"
	"k8s.io/apiserver/pkg/server/dynamiccertificates"

	"github.com/master/master/internal/pki"
)

// cachedServer has the cache in front of upstream's authenticators. One CA signs for clients
// and for the front proxy, as in some adopted clusters.
type cachedServer struct {
	t        *testing.T
	pki      pki.Store
	cas      *dynamiccertificates.DynamicFileCAContent
	authn    server.AuthenticationInfo
	verified int
}

func newCachedServer(t *testing.T) *cachedServer {
	s := &cachedServer{t: t, pki: pki.Store(t.TempDir())}
	s.must(s.pki.CreateAuthority(pki.ClientCA))
	var err error
	s.cas, err = dynamiccertificates.NewDynamicCAContentFromFile("client", s.pki.CACert(pki.ClientCA))
	s.must(err)
	t.Cleanup(func() { stopReloading(s.cas) })
	none := headerrequest.StaticStringSlice{}
	s.authn.RequestHeaderConfig = &authenticatorfactory.RequestHeaderConfig{
		UsernameHeaders: headerrequest.StaticStringSlice{"x-caller"}, UIDHeaders: none, GroupHeaders: none,
		ExtraHeaderPrefixes: headerrequest.StaticStringSlice{"X-Extra-"}, CAContentProvider: s.cas, AllowedClientNames: none,
	}
	upstream, _, err := authenticatorfactory.DelegatingAuthenticatorConfig{
		ClientCertificateCAContentProvider: s.cas, RequestHeaderConfig: s.authn.RequestHeaderConfig,
		Anonymous: &apiserverconfig.AnonymousAuthConfig{Enabled: true, Conditions: []apiserverconfig.AnonymousAuthCondition{{Path: "/livez"}}},
	}.New()
	s.must(err)
	s.authn.Authenticator = authenticator.RequestFunc(func(request *http.Request) (*authenticator.Response, bool, error) {
		s.verified++
		return upstream.AuthenticateRequest(request)
	})
	cacheCertificates(&s.authn, s.cas)
	return s
}

func (s *cachedServer) must(err error) {
	s.t.Helper()
	if err != nil {
		s.t.Fatal(err)
	}
}

func (s *cachedServer) issue(name string, lifetime time.Duration) *x509.Certificate {
	credential, err := s.pki.Issue(pki.Leaf{Authority: pki.ClientCA, User: name, Lifetime: lifetime})
	s.must(err)
	return credential.Certificate()
}

// expect checks whom a request is taken for. An empty name stands for a refusal.
func (s *cachedServer) expect(want string, cert *x509.Certificate, path string, header http.Header) {
	s.t.Helper()
	request := httptest.NewRequestWithContext(s.t.Context(), http.MethodGet, path, nil)
	request.TLS = &tls.ConnectionState{PeerCertificates: []*x509.Certificate{cert}}
	for name, values := range header {
		request.Header.Set(name, values[0])
	}
	got := ""
	if response, ok, err := s.authn.Authenticator.AuthenticateRequest(request); ok && err == nil {
		got = response.User.GetName()
	}
	if got != want {
		s.t.Errorf("a request for %s with the certificate of %q and %v is from %q, and not %q", path, cert.Subject.CommonName, header, got, want)
	}
}

func TestCertificateIsVerifiedOnceAMinuteUntilItExpires(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newCachedServer(t)
		ann, bob := s.issue("ann", 90*time.Second), s.issue("bob", time.Hour)
		for _, wantVerified := range []int{2, 2, 4} {
			s.expect("ann", ann, "/api", nil)
			s.expect("bob", bob, "/api", nil)
			if s.verified != wantVerified {
				t.Errorf("upstream was asked %d times, and not %d", s.verified, wantVerified)
			}
			time.Sleep(40 * time.Second)
		}
		s.expect("", ann, "/api", nil)
	})
}

func TestDroppedCAEndsWhatWasRemembered(t *testing.T) {
	s, other := newCachedServer(t), newCachedServer(t)
	ann := s.issue("ann", time.Hour)
	s.expect("ann", ann, "/api", nil)
	s.expect("", other.issue("ann", time.Hour), "/api", nil)
	s.must(os.Rename(other.pki.CACert(pki.ClientCA), s.pki.CACert(pki.ClientCA)))
	s.must(s.cas.RunOnce(t.Context()))
	s.expect("", ann, "/api", nil)
}

func TestOnlyTheCertificatesOwnUserIsRemembered(t *testing.T) {
	s := newCachedServer(t)
	proxy, nameless := s.issue("proxy", time.Hour), s.issue("", time.Hour)
	for range 2 {
		for _, caller := range []string{"ann", "bob"} {
			s.expect(caller, proxy, "/api", http.Header{"X-Caller": {caller}, "X-Extra-Authentication.kubernetes.io%2Fcredential-Id": {"JTI=1"}})
		}
		s.expect("proxy", proxy, "/api", nil)
		s.expect(user.Anonymous, nameless, "/livez", nil)
		s.expect("", nameless, "/api", nil)
	}
}
