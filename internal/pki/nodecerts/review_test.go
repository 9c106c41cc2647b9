package nodecerts

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509/pkix"
	"net"
	"strings"
	"testing"

	certificatesv1 "k8s.io/api/certificates/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	certutil "k8s.io/client-go/util/cert"
)

func node(name string, addresses ...string) *corev1.Node {
	n := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name}}
	for _, address := range addresses {
		n.Status.Addresses = append(n.Status.Addresses, corev1.NodeAddress{Address: address})
	}
	return n
}

func request(t *testing.T, requester, subject string, hosts ...string) *certificatesv1.CertificateSigningRequest {
	var names []string
	var ips []net.IP
	for _, host := range hosts {
		if ip := net.ParseIP(host); ip != nil {
			ips = append(ips, ip)
		} else {
			names = append(names, host)
		}
	}
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		t.Fatal(err)
	}
	encoded, err := certutil.MakeCSR(key, &pkix.Name{CommonName: "system:node:" + subject, Organization: []string{"system:nodes"}}, names, ips)
	if err != nil {
		t.Fatal(err)
	}
	return &certificatesv1.CertificateSigningRequest{Spec: certificatesv1.CertificateSigningRequestSpec{
		Username: "system:node:" + requester, Groups: []string{"system:nodes"}, Request: encoded,
		Usages: []certificatesv1.KeyUsage{certificatesv1.UsageDigitalSignature, certificatesv1.UsageServerAuth},
	}}
}

func TestReview(t *testing.T) {
	nodes := []*corev1.Node{
		node("a", "a.example", "192.0.2.1", "192.0.2.3", "2001:db8:0::1", "127.0.0.1"),
		node("b", "192.0.2.2", "192.0.2.3", "a", "*.example", "127.0.0.1"),
		node("192.0.2.9"),
	}
	outsider, client := request(t, "a", "a", "a"), request(t, "a", "a", "a")
	outsider.Spec.Groups = nil
	client.Spec.Usages = append(client.Spec.Usages, certificatesv1.UsageClientAuth)

	for name, c := range map[string]struct {
		request *certificatesv1.CertificateSigningRequest
		want    string
	}{
		"its own":           {request(t, "a", "a", "a", "A.example", "192.0.2.1", "2001:db8::1"), ""},
		"shared loopback":   {request(t, "b", "b", "192.0.2.2", "127.0.0.1"), ""},
		"unlisted address":  {request(t, "a", "a", "a", "192.0.2.2"), "neither the name nor an address"},
		"unlisted name":     {request(t, "a", "a", "kubernetes.default"), "neither the name nor an address"},
		"wildcard":          {request(t, "b", "b", "*.example"), "neither the name nor an address"},
		"named like an IP":  {request(t, "192.0.2.9", "192.0.2.9", "192.0.2.9"), "neither the name nor an address"},
		"disputed address":  {request(t, "a", "a", "192.0.2.3"), "the node b has too"},
		"another's name":    {request(t, "b", "b", "a"), "the node a has too"},
		"another's subject": {request(t, "b", "a", "b"), "in the name of"},
		"unregistered":      {request(t, "c", "c", "c"), "has not registered"},
		"not in the group":  {outsider, "is not a node"},
		"client usage":      {client, "usages"},
	} {
		if err := review(c.request, nodes); (err == nil) != (c.want == "") || err != nil && !strings.Contains(err.Error(), c.want) {
			t.Errorf("%s: got %v, want %q", name, err, c.want)
		}
	}
}
