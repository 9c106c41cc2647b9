package rotation

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"slices"
	"strconv"
	"strings"
	"time"

	certificatesv1 "k8s.io/api/certificates/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/workqueue"
	nodeutil "k8s.io/kubernetes/pkg/util/node"

	"github.com/master/master/internal/pki"
	"github.com/master/master/internal/pki/callers"
)

const (
	handshakeTimeout   = 5 * time.Second
	parallelHandshakes = 64
)

// kubelet is what is known about the certificates of one node.
type kubelet struct {
	// issued is its latest certificate from the authority, as long as Kubernetes keeps the request.
	issued *x509.Certificate
	// callsWithNew is set if an API server has seen it call with a certificate from the new CA.
	callsWithNew bool
	// served and trusted are what it has shown in a handshake: its certificate, and the subjects
	// of its client CAs. unreachable is why there was no handshake.
	served      *x509.Certificate
	trusted     [][]byte
	unreachable error
}

// dependentKubelets describes the kubelets that need the CA which does not sign now.
func (c *command) dependentKubelets(ctx context.Context) []string {
	if !concernsKubelets(c.Authority) {
		return nil
	}
	var nodes *corev1.NodeList
	var requests *certificatesv1.CertificateSigningRequestList
	if err := retry(ctx, func(ctx context.Context) (err error) {
		if nodes, err = c.Client.CoreV1().Nodes().List(ctx, metav1.ListOptions{LabelSelector: c.RealNodes}); err == nil {
			requests, err = c.Client.CertificatesV1().CertificateSigningRequests().List(ctx, metav1.ListOptions{})
		}
		return err
	}); err != nil {
		return []string{"cannot list the nodes: " + err.Error()}
	}
	issued := latestIssued(requests.Items, c.Authority)
	serving, _ := c.Store.TrustedCAs(pki.ServingCA) // without them, no kubelet is taken to trust one
	found := make([]string, len(nodes.Items))
	workqueue.ParallelizeUntil(ctx, parallelHandshakes, len(nodes.Items), func(i int) {
		node := &nodes.Items[i]
		k := kubelet{issued: issued[node.Name]}
		k.callsWithNew = slices.ContainsFunc(c.reports, func(r report) bool { return slices.Contains(r.Kubelets, node.Name) })
		k.unreachable = c.shakeHands(ctx, node, &k)
		if reason := k.dependence(c.Authority, c.current, serving); reason != "" {
			found[i] = fmt.Sprintf("the kubelet of %s %s", node.Name, reason)
		}
	})
	if ctx.Err() != nil {
		return []string{"the check of the kubelets was interrupted"}
	}
	return slices.DeleteFunc(found, func(text string) bool { return text == "" })
}

// latestIssued returns, by node, the latest certificate that one of an authority's signers has issued.
func latestIssued(requests []certificatesv1.CertificateSigningRequest, authority pki.Authority) map[string]*x509.Certificate {
	signer := certificatesv1.KubeAPIServerClientKubeletSignerName
	if authority == pki.KubeletServingCA {
		signer = certificatesv1.KubeletServingSignerName
	}
	slices.SortStableFunc(requests, func(a, b certificatesv1.CertificateSigningRequest) int {
		return a.CreationTimestamp.Compare(b.CreationTimestamp.Time)
	})
	latest := map[string]*x509.Certificate{}
	for _, request := range requests {
		cert := pki.Credential{Cert: request.Status.Certificate}.Certificate()
		if node, isNode := strings.CutPrefix(cert.Subject.CommonName, callers.NodePrefix); isNode && request.Spec.SignerName == signer {
			latest[node] = cert
		}
	}
	return latest
}

// shakeHands learns what a kubelet shows to any TLS client. It sends no request and no certificate.
func (r *Rotator) shakeHands(ctx context.Context, node *corev1.Node, k *kubelet) error {
	host, err := nodeutil.GetPreferredNodeAddress(node, []corev1.NodeAddressType{corev1.NodeInternalIP, corev1.NodeExternalIP, corev1.NodeHostName})
	port := int(node.Status.DaemonEndpoints.KubeletEndpoint.Port)
	if err != nil || port == 0 {
		return errors.New("its Node has no address or no port")
	}
	ctx, cancel := context.WithTimeout(ctx, handshakeTimeout)
	defer cancel()
	conn, err := r.Process.DialNode(ctx, "tcp", net.JoinHostPort(host, strconv.Itoa(port)))
	if err != nil {
		return err
	}
	defer conn.Close()
	secure := tls.Client(conn, &tls.Config{
		// The point is to see who has signed the certificate, whoever that is.
		InsecureSkipVerify: true,
		GetClientCertificate: func(request *tls.CertificateRequestInfo) (*tls.Certificate, error) {
			k.trusted = request.AcceptableCAs
			return &tls.Certificate{}, nil
		},
	})
	if err := secure.HandshakeContext(ctx); err != nil {
		return err
	}
	k.served = secure.ConnectionState().PeerCertificates[0]
	return nil
}

func (k kubelet) trusts(ca *x509.Certificate) bool {
	return slices.ContainsFunc(k.trusted, func(subject []byte) bool { return slices.Equal(subject, ca.RawSubject) })
}

// dependence says why the kubelet needs the CA that does not sign in a record's phase, or nothing
// if it does not. Once the new CA has issued, a kubelet that is down may have a certificate from either.
func (k kubelet) dependence(authority pki.Authority, record pki.Rotation, serving []*x509.Certificate) string {
	oldCA, newCA, finishing := record.Old.Certificate(), record.New.Certificate(), record.Phase == pki.Issuing
	signed := func(cert, ca *x509.Certificate) bool { return cert != nil && cert.CheckSignatureFrom(ca) == nil }
	switch authority {
	case pki.ClientCA:
		hasNew := signed(k.issued, newCA) || k.issued == nil && k.callsWithNew
		// A node that joined with kubeadm verifies the API server's client certificate through the serving CA.
		throughServing := slices.ContainsFunc(serving, func(ca *x509.Certificate) bool { return k.trusts(ca) && pki.VouchesForClients(ca) })
		switch {
		case finishing && !hasNew:
			return "has not been seen with a certificate from the new CA"
		case finishing && k.trusts(oldCA) && !k.trusts(newCA) && !throughServing:
			return "does not trust the new CA"
		case !finishing && hasNew:
			return "has a certificate from the new CA"
		case !finishing && record.NewHasIssued && k.issued == nil && k.unreachable != nil:
			return "cannot be checked: " + k.unreachable.Error()
		}
	case pki.KubeletServingCA:
		cert := k.served
		if cert == nil {
			cert = k.issued
		}
		switch {
		case (finishing || record.NewHasIssued) && cert == nil:
			return "cannot be checked: " + k.unreachable.Error()
		case finishing && signed(cert, oldCA) || !finishing && signed(cert, newCA):
			return "serves a certificate from the " + otherName(record) + " CA"
		}
	case pki.ServingCA:
		switch {
		case finishing && k.unreachable != nil:
			return "cannot be checked: " + k.unreachable.Error()
		case finishing && !k.trusts(newCA):
			return "does not trust the new CA"
		}
	}
	return ""
}
