package pki

import (
	"cmp"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"net"
	"os"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"
	certutil "k8s.io/client-go/util/cert"
	"k8s.io/client-go/util/keyutil"

	"github.com/master/master/internal/atomicfile"
)

// DefaultLifetime is how long a leaf is valid unless it says otherwise.
const DefaultLifetime = 365 * 24 * time.Hour

// Leaf describes a certificate.
type Leaf struct {
	// Name is its file's name, without the extension.
	Name      string
	Authority Authority
	User      string
	Groups    []string
	// Hosts are DNS names and IP addresses. With any, it is a serving
	// certificate, and otherwise a client's.
	Hosts    []string
	Lifetime time.Duration
}

// Credential is a certificate and its key, as PEM.
type Credential struct {
	Cert []byte
	Key  []byte
}

// LeafFile holds a leaf's certificate and its key. Being one file, it can be
// replaced without a reader ever seeing a pair that does not match.
func (s Store) LeafFile(name string) string { return s.path(name + ".pem") }

// Ensure returns the stored leaf, after reissuing it if it is missing, damaged,
// not as described, not yet valid or in the last third of its life.
func (s Store) Ensure(leaf Leaf) (Credential, error) {
	ca, err := s.load(leaf.Authority)
	if err != nil {
		return Credential{}, err
	}
	if data, err := os.ReadFile(s.LeafFile(leaf.Name)); err == nil {
		if pair, err := tls.X509KeyPair(data, data); err == nil && leaf.satisfiedBy(pair.Leaf, ca.cert) {
			return encode(pair)
		}
	}
	credential, err := ca.issue(leaf)
	if err != nil {
		return Credential{}, err
	}
	return credential, atomicfile.Write(s.LeafFile(leaf.Name), slices.Concat(credential.Cert, credential.Key))
}

// Issue returns a new leaf without storing it.
func (s Store) Issue(leaf Leaf) (Credential, error) {
	ca, err := s.load(leaf.Authority)
	if err != nil {
		return Credential{}, err
	}
	return ca.issue(leaf)
}

func (l Leaf) template() *x509.Certificate {
	lifetime := cmp.Or(l.Lifetime, DefaultLifetime)
	template := &x509.Certificate{
		Subject:     pkix.Name{CommonName: l.User, Organization: l.Groups},
		NotBefore:   time.Now().Add(-min(clockSkew, lifetime/10)),
		NotAfter:    time.Now().Add(lifetime),
		KeyUsage:    x509.KeyUsageDigitalSignature,
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth},

		BasicConstraintsValid: true,
	}
	for _, host := range sets.List(sets.New(l.Hosts...)) {
		template.ExtKeyUsage = []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth}
		if ip := net.ParseIP(host); ip != nil {
			template.IPAddresses = append(template.IPAddresses, ip)
		} else {
			template.DNSNames = append(template.DNSNames, strings.ToLower(host))
		}
	}
	return template
}

func (l Leaf) satisfiedBy(cert, ca *x509.Certificate) bool {
	want, now := l.template(), time.Now()
	renewal := cert.NotAfter.Add(-cert.NotAfter.Sub(cert.NotBefore) / 3)
	return cert.CheckSignatureFrom(ca) == nil &&
		!now.Before(cert.NotBefore) && now.Before(renewal) &&
		cert.Subject.CommonName == l.User &&
		sets.New(cert.Subject.Organization...).Equal(sets.New(l.Groups...)) &&
		slices.Equal(cert.DNSNames, want.DNSNames) &&
		slices.EqualFunc(cert.IPAddresses, want.IPAddresses, net.IP.Equal)
}

func (ca *signer) issue(leaf Leaf) (Credential, error) {
	key, err := newKey()
	if err != nil {
		return Credential{}, err
	}
	der, err := x509.CreateCertificate(rand.Reader, leaf.template(), ca.cert, key.Public(), ca.key)
	if err != nil {
		return Credential{}, err
	}
	return encode(tls.Certificate{Leaf: &x509.Certificate{Raw: der}, PrivateKey: key})
}

func encode(pair tls.Certificate) (Credential, error) {
	cert, err := certutil.EncodeCertificates(pair.Leaf)
	if err != nil {
		return Credential{}, err
	}
	key, err := keyutil.MarshalPrivateKeyToPEM(pair.PrivateKey)
	return Credential{Cert: cert, Key: key}, err
}
