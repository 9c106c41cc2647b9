package apiserver

import (
	"crypto/sha256"
	"crypto/x509"
	"net/http"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/cache"
	"k8s.io/apiserver/pkg/authentication/authenticator"
	"k8s.io/apiserver/pkg/authentication/user"
	"k8s.io/apiserver/pkg/server"
	"k8s.io/apiserver/pkg/server/dynamiccertificates"
	"k8s.io/streaming/pkg/httpstream/wsstream"
)

const (
	// certificateTTL is short enough that the alerts on expiring client certificates, which
	// upstream feeds as it verifies one, have samples in each of their windows. A CA's own
	// expiry takes effect up to that much late.
	certificateTTL       = time.Minute
	certificateCacheSize = 4096
)

// certificateCache remembers whom a client certificate stands for. Upstream verifies the
// certificate's signature again for each request.
type certificateCache struct {
	next  authenticator.Request
	cas   dynamiccertificates.CAContentProvider
	known *cache.LRUExpireCache
	// credentialHeaders are the headers in which a caller can claim another identity.
	credentialHeaders []string
}

func cacheCertificates(authn *server.AuthenticationInfo, cas dynamiccertificates.CAContentProvider) {
	if authn.Authenticator == nil || cas == nil {
		return
	}
	headers := []string{"Authorization", wsstream.WebSocketProtocolHeader}
	if proxy := authn.RequestHeaderConfig; proxy != nil {
		headers = append(headers, proxy.UsernameHeaders.Value()...)
	}
	authn.Authenticator = &certificateCache{authn.Authenticator, cas, cache.NewLRUExpireCache(certificateCacheSize), headers}
}

func (c *certificateCache) AuthenticateRequest(request *http.Request) (*authenticator.Response, bool, error) {
	if !c.reliesOnCertificate(request) {
		return c.next.AuthenticateRequest(request)
	}
	key := c.key(request.TLS.PeerCertificates)
	if cached, found := c.known.Get(key); found {
		return cached.(*authenticator.Response), true, nil
	}
	response, ok, err := c.next.AuthenticateRequest(request)
	// An anonymous user has no credential ID, and may be accepted on some paths only.
	if err == nil && ok && len(response.User.GetExtra()[user.CredentialIDKey]) > 0 {
		c.known.Add(key, response, certificateTTL)
	}
	return response, ok, err
}

// reliesOnCertificate reports whether an unexpired certificate is the request's only credential.
func (c *certificateCache) reliesOnCertificate(request *http.Request) bool {
	return request.TLS != nil && len(request.TLS.PeerCertificates) > 0 &&
		!slices.ContainsFunc(request.TLS.PeerCertificates, func(cert *x509.Certificate) bool { return time.Now().After(cert.NotAfter) }) &&
		!slices.ContainsFunc(c.credentialHeaders, func(name string) bool { return len(request.Header.Values(name)) > 0 })
}

// key covers the trusted CAs, so that a change to them takes effect at once.
func (c *certificateCache) key(chain []*x509.Certificate) [sha256.Size]byte {
	hash := sha256.New()
	hash.Write(c.cas.CurrentCABundleContent())
	for _, cert := range chain {
		hash.Write(cert.Raw)
	}
	return [sha256.Size]byte(hash.Sum(nil))
}
