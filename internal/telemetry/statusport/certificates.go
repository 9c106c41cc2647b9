package statusport

import (
	"net"

	"k8s.io/apiserver/pkg/server"
	"k8s.io/apiserver/pkg/server/dynamiccertificates"
	certutil "k8s.io/client-go/util/cert"
)

// Certificates are what the port can serve. Each file is read again when it
// changes. With none, the port signs a certificate for itself.
type Certificates struct {
	// CertFile and KeyFile are the user's choice.
	CertFile, KeyFile string
	// IssuedFile holds a certificate from the cluster's CA, with its key.
	IssuedFile string
	// IssuedName is a name in the issued certificate. A client that asks for this name gets
	// the issued certificate even if CertFile is set, so a printed scrape config always
	// works.
	IssuedName string
}

func (c Certificates) configure(serving *server.SecureServingInfo) (err error) {
	switch {
	case c.CertFile == "" && c.IssuedFile == "":
		serving.Cert, err = selfSigned()
		return err
	case c.CertFile == "":
		c.CertFile, c.KeyFile = c.IssuedFile, c.IssuedFile
	case c.IssuedFile != "":
		issued, err := dynamiccertificates.NewDynamicSNIContentFromFiles("status-issued", c.IssuedFile, c.IssuedFile, c.IssuedName)
		if err != nil {
			return err
		}
		serving.SNICerts = []dynamiccertificates.SNICertKeyContentProvider{issued}
	}
	serving.Cert, err = dynamiccertificates.NewDynamicServingContentFromFiles("status", c.CertFile, c.KeyFile)
	return err
}

func selfSigned() (dynamiccertificates.CertKeyContentProvider, error) {
	cert, key, err := certutil.GenerateSelfSignedCertKey("localhost", []net.IP{net.IPv4(127, 0, 0, 1)}, nil)
	if err != nil {
		return nil, err
	}
	return dynamiccertificates.NewStaticCertKeyContent("status", cert, key)
}
