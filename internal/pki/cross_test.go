package pki

import (
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"os"
	"testing"

	certutil "k8s.io/client-go/util/cert"
)

func TestACrossSignedLeafVerifiesAsAClientOnly(t *testing.T) {
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	for name, constrain := range map[string]func(*x509.Certificate){
		"our own serving CA":  func(*x509.Certificate) {},
		"no intermediates":    func(ca *x509.Certificate) { ca.MaxPathLen, ca.MaxPathLenZero = 0, true },
		"servers' usage only": func(ca *x509.Certificate) { ca.ExtKeyUsage = []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth} },
	} {
		store := Store(t.TempDir())
		must(store.CreateAuthority(ServingCA))
		must(store.CreateAuthority(ClientCA))
		serving, err := store.load(ServingCA)
		must(err)
		constrain(serving.cert)
		der, err := x509.CreateCertificate(rand.Reader, serving.cert, serving.cert, serving.key.Public(), serving.key)
		must(err)
		must(os.WriteFile(store.CACert(ServingCA), pem.EncodeToMemory(&pem.Block{Type: certutil.CertificateBlockType, Bytes: der}), 0o600))

		// A leaf that an earlier release stored has no cross certificate, and is replaced once.
		leaf := Leaf{Name: "client", Authority: ClientCA, User: "apiserver"}
		_, err = store.Ensure(leaf)
		must(err)
		leaf.CrossSigner = ServingCA
		first, err := store.Ensure(leaf)
		must(err)
		if second, err := store.Ensure(leaf); err != nil || string(second.Cert) != string(first.Cert) {
			t.Errorf("%s: a current leaf was replaced (%v)", name, err)
		}

		chain, err := certutil.CertsFromFile(store.LeafFile(leaf.Name))
		must(err)
		verify := func(cert *x509.Certificate, rootsPEM []byte, usage x509.ExtKeyUsage) error {
			roots, err := certutil.NewPoolFromBytes(rootsPEM)
			must(err)
			intermediates := x509.NewCertPool()
			intermediates.AddCert(chain[1])
			_, err = cert.Verify(x509.VerifyOptions{Roots: roots, Intermediates: intermediates, KeyUsages: []x509.ExtKeyUsage{usage}})
			return err
		}
		nodeTrust, err := store.NodeTrust()
		must(err)
		clientCA, err := os.ReadFile(store.CACert(ClientCA))
		must(err)
		for _, roots := range [][]byte{nodeTrust, clientCA} {
			if err := verify(chain[0], roots, x509.ExtKeyUsageClientAuth); err != nil {
				t.Errorf("%s: %v", name, err)
			}
		}

		forged, err := store.Issue(Leaf{Authority: ClientCA, Hosts: []string{"kubernetes"}})
		must(err)
		server, err := certutil.ParseCertsPEM(forged.Cert)
		must(err)
		servingCA, err := os.ReadFile(store.CACert(ServingCA))
		must(err)
		if verify(server[0], servingCA, x509.ExtKeyUsageServerAuth) == nil {
			t.Errorf("%s: the client CA can make a certificate that passes for the API server's", name)
		}
	}
}
