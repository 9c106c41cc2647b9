package pki

import (
	"cmp"
	"crypto"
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
	"k8s.io/apimachinery/pkg/util/validation"
	certutil "k8s.io/client-go/util/cert"
	"k8s.io/client-go/util/keyutil"

	"github.com/master/master/internal/files/atomicfile"
)

// DefaultLifetime is how long a leaf is valid unless it says otherwise.
const DefaultLifetime = 365 * 24 * time.Hour

// Leaf describes a certificate.
type Leaf struct {
	// Name is its file's name, without the extension.
	Name      string
	Authority Authority
	// CrossSigner is a second authority under which a stored client certificate verifies.
	CrossSigner Authority
	User        string
	Groups      []string
	// Hosts are DNS names and IP addresses. A leaf with hosts is a serving
	// certificate, and one without is a client certificate. An etcd member's
	// certificate is both.
	Hosts    []string
	Lifetime time.Duration
}

// Credential is a certificate and its key, as PEM.
type Credential struct {
	Cert []byte `json:"cert"`
	Key  []byte `json:"key,omitempty"`
}

// LeafFile holds a leaf's certificate and its key. Being one file, it can be
// replaced without a reader ever seeing a pair that does not match.
func (s Store) LeafFile(name string) string { return s.path(name + ".pem") }

// Ensure returns the stored leaf, after reissuing it if it is missing, damaged,
// not as described, not yet valid, valid for too long or in the last third of its life.
func (s Store) Ensure(leaf Leaf) (Credential, error) {
	ca, err := s.load(leaf.Authority)
	if err != nil {
		return Credential{}, err
	}
	if pair, current := s.current(leaf, ca); current {
		return encode(pair)
	}
	return s.replace(leaf, ca)
}

// current returns the stored leaf, and reports whether it needs no reissue.
func (s Store) current(leaf Leaf, ca *signer) (tls.Certificate, bool) {
	data, _ := os.ReadFile(s.LeafFile(leaf.Name)) // a missing file fails to parse
	pair, err := tls.X509KeyPair(data, data)
	return pair, err == nil && leaf.satisfiedBy(pair.Leaf, ca.cert) && s.hasCrossCertificates(leaf, ca, pair)
}

func (s Store) replace(leaf Leaf, ca *signer) (Credential, error) {
	credential, err := ca.issue(leaf)
	if err != nil {
		return Credential{}, err
	}
	cross, err := s.crossCertificates(leaf, ca)
	if err != nil {
		return Credential{}, err
	}
	return credential, atomicfile.Write(s.LeafFile(leaf.Name), slices.Concat(credential.Cert, cross, credential.Key))
}

// Issue returns a new leaf for use elsewhere. The store records the certificate,
// so that its expiry can be listed, but not the key. The record of a named leaf
// replaces the previous record with that name.
func (s Store) Issue(leaf Leaf) (Credential, error) {
	ca, err := s.load(leaf.Authority)
	if err != nil {
		return Credential{}, err
	}
	credential, err := ca.issue(leaf)
	if err != nil {
		return Credential{}, err
	}
	cross, err := s.crossCertificates(leaf, ca)
	if err != nil {
		return Credential{}, err
	}
	return Credential{Cert: slices.Concat(credential.Cert, cross), Key: credential.Key}, s.record(leaf.Name, credential.Cert)
}

// Sign is Issue for a key that its holder has made.
func (s Store) Sign(leaf Leaf, publicKey crypto.PublicKey) (certPEM []byte, err error) {
	ca, err := s.load(leaf.Authority)
	if err != nil {
		return nil, err
	}
	cert, err := ca.sign(leaf, publicKey)
	if err != nil {
		return nil, err
	}
	if certPEM, err = certutil.EncodeCertificates(cert); err != nil {
		return nil, err
	}
	return certPEM, s.record(leaf.Name, certPEM)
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
	for _, host := range canonical(l.Hosts) {
		template.ExtKeyUsage = []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth}
		if ip := net.ParseIP(host); ip != nil {
			template.IPAddresses = append(template.IPAddresses, ip)
		} else {
			template.DNSNames = append(template.DNSNames, host)
		}
	}
	if l.Authority == EtcdCA && len(l.Hosts) > 0 {
		template.ExtKeyUsage = append(template.ExtKeyUsage, x509.ExtKeyUsageClientAuth)
	}
	return template
}

// canonical sorts and normalizes hosts, so that they compare equal to a parsed certificate's.
func canonical(hosts []string) []string {
	spelled := sets.New[string]()
	for _, host := range hosts {
		if ip := net.ParseIP(host); ip != nil {
			host = ip.String()
		}
		spelled.Insert(strings.ToLower(host))
	}
	return sets.List(spelled)
}

func (l Leaf) satisfiedBy(cert, ca *x509.Certificate) bool {
	want, now := l.template(), time.Now()
	renewal := cert.NotAfter.Add(-cert.NotAfter.Sub(cert.NotBefore) / 3)
	return cert.CheckSignatureFrom(ca) == nil &&
		!now.Before(cert.NotBefore) && now.Before(renewal) && !cert.NotAfter.After(want.NotAfter) &&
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
	cert, err := ca.sign(leaf, key.Public())
	if err != nil {
		return Credential{}, err
	}
	return encode(tls.Certificate{Leaf: cert, PrivateKey: key})
}

func (ca *signer) sign(leaf Leaf, publicKey crypto.PublicKey) (*x509.Certificate, error) {
	der, err := x509.CreateCertificate(rand.Reader, leaf.template(), ca.cert, publicKey, ca.key)
	if err != nil {
		return nil, err
	}
	return x509.ParseCertificate(der)
}

func encode(pair tls.Certificate) (Credential, error) {
	cert, err := certutil.EncodeCertificates(pair.Leaf)
	if err != nil {
		return Credential{}, err
	}
	key, err := keyutil.MarshalPrivateKeyToPEM(pair.PrivateKey)
	return Credential{Cert: cert, Key: key}, err
}

// Hostname returns this host's name in lower case. It is empty if that name cannot go in a certificate.
func Hostname() string {
	name, _ := os.Hostname()
	if name = strings.ToLower(name); len(validation.IsDNS1123Subdomain(name)) > 0 {
		return ""
	}
	return name
}
