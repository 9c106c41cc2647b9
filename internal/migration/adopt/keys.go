package adopt

import (
	"crypto"
	"crypto/x509"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"
	"time"

	certutil "k8s.io/client-go/util/cert"
	"k8s.io/client-go/util/keyutil"
	"sigs.k8s.io/yaml"

	"github.com/master/master/internal/files/atomicfile"
	"github.com/master/master/internal/files/userfile"
	"github.com/master/master/internal/pki"
)

const (
	reasonCopied   = "master has a copy in its data directory"
	reasonReissued = "master issues this certificate from the same CA, and renews it"

	// frontProxyClient is the name in master's certificate for aggregated API servers, as it is in kubeadm's.
	frontProxyClient = "front-proxy-client"
)

// keys are what the data directory takes from kubeadm's PKI.
type keys struct {
	cluster, frontProxy authority
	// signsKubelets is set if the cluster's CA goes on signing kubelets' serving certificates.
	signsKubelets bool
	// These are the contents of files. Each is nil if kubeadm has no such file.
	serviceAccount, encryption []byte
	// serving is the API server's old certificate.
	serving *x509.Certificate
}

// authority is a CA that can sign.
type authority struct {
	cert            *x509.Certificate
	certPEM, keyPEM []byte
}

// readKeys reads the keys that the flags name, and leaves out the flags that master then
// sets itself. A flag that trusts more than these keys, such as a bundle of CAs, stays.
func (p *Plan) readKeys() (err error) {
	api, controllers := p.pods.apiserver, p.pods.controllers
	// With an external CA, kubeadm leaves the controllers' signing flags empty.
	certFile, keyFile := controllers.value("cluster-signing-cert-file"), controllers.value("cluster-signing-key-file")
	if certFile == "" || keyFile == "" {
		certFile = api.value("client-ca-file")
		keyFile = keyBeside(certFile)
	}
	frontProxyFile := api.value("requestheader-client-ca-file")
	if certFile == "" || frontProxyFile == "" || api.value("tls-cert-file") == "" {
		return fmt.Errorf("%s lacks one of --client-ca-file, --requestheader-client-ca-file and --tls-cert-file, which kubeadm always sets; put it back", api.file)
	}
	if p.keys.cluster, err = readAuthority(certFile, keyFile); err != nil {
		return err
	}
	if p.keys.frontProxy, err = readAuthority(frontProxyFile, keyBeside(frontProxyFile)); err != nil {
		return err
	}
	cluster, frontProxy := p.keys.cluster, p.keys.frontProxy

	served, err := readCertificates(api.value("tls-cert-file"))
	if err != nil {
		return err
	}
	if p.keys.serving = served[0]; !cluster.signed(api.value("tls-cert-file")) {
		return fmt.Errorf("%s is not signed by %s, from which master issues the API server's certificate; "+
			"serve it with --tls-sni-cert-key instead, and run `kubeadm init phase certs apiserver` for one that is", api.value("tls-cert-file"), certFile)
	}
	p.leaveOut(api, reasonReissued, "tls-cert-file", "tls-private-key-file")
	if cluster.signed(api.value("kubelet-client-certificate")) {
		p.leaveOut(api, reasonReissued, "kubelet-client-certificate", "kubelet-client-key")
	}
	if names := api.list("requestheader-allowed-names"); frontProxy.signed(api.value("proxy-client-cert-file")) {
		p.leaveOut(api, reasonReissued, "proxy-client-cert-file", "proxy-client-key-file")
		if len(names) > 0 && !slices.Contains(names, frontProxyClient) {
			api.set("requestheader-allowed-names", strings.Join(append(names, frontProxyClient), ","))
		}
	}
	p.leaveOut(controllers, reasonCopied, "cluster-signing-cert-file", "cluster-signing-key-file")
	p.leaveOutIfOnly(cluster, api, "client-ca-file")
	p.leaveOutIfOnly(cluster, controllers, "root-ca-file")
	p.leaveOutIfOnly(frontProxy, api, "requestheader-client-ca-file")
	return errors.Join(p.readServiceAccountKey(), p.readEncryption())
}

func keyBeside(certFile string) string {
	return strings.TrimSuffix(certFile, filepath.Ext(certFile)) + ".key"
}

// readAuthority returns the CA in certFile to which keyFile belongs. The file may hold others too.
func readAuthority(certFile, keyFile string) (ca authority, err error) {
	certs, err := readCertificates(certFile)
	if err != nil {
		return ca, err
	}
	key, keyPEM, err := readKey(keyFile)
	if errors.Is(err, fs.ErrNotExist) {
		return ca, fmt.Errorf("the CA key %s is missing, and master needs it to issue and renew certificates; "+
			"copy it there from another control-plane host, or from wherever your external CA is kept", keyFile)
	} else if err != nil {
		return ca, err
	}
	i := slices.IndexFunc(certs, func(cert *x509.Certificate) bool { return cert.IsCA && isPublicKeyOf(key, cert.PublicKey) })
	if i < 0 {
		return ca, fmt.Errorf("%s is not the key of a CA in %s; restore the pair from a backup, or from another control-plane host", keyFile, certFile)
	}
	ca = authority{cert: certs[i], keyPEM: keyPEM}
	if now := time.Now(); now.Before(ca.cert.NotBefore) || now.After(ca.cert.NotAfter) {
		return ca, fmt.Errorf("%s is valid only from %s to %s; correct the clock, or renew the certificate with the same key",
			certFile, ca.cert.NotBefore.Format(time.DateOnly), ca.cert.NotAfter.Format(time.DateOnly))
	}
	ca.certPEM, err = certutil.EncodeCertificates(ca.cert)
	return ca, err
}

func readCertificates(file string) ([]*x509.Certificate, error) {
	text, err := userfile.ReadInput(file)
	if err != nil {
		return nil, fmt.Errorf("reading kubeadm's certificates: %w", err)
	}
	certs, err := certutil.ParseCertsPEM(text)
	if err != nil {
		return nil, fmt.Errorf("%s: %w; restore it from a backup", file, err)
	}
	return certs, nil
}

func readKey(file string) (crypto.Signer, []byte, error) {
	text, err := userfile.ReadInput(file)
	if err != nil {
		return nil, nil, err
	}
	parsed, _ := keyutil.ParsePrivateKeyPEM(text) // a failure returns no signer
	key, ok := parsed.(crypto.Signer)
	if !ok {
		return nil, nil, fmt.Errorf("%s is not a PEM key without a passphrase; restore it from a backup, or from another control-plane host", file)
	}
	return key, text, nil
}

func isPublicKeyOf(key crypto.Signer, public crypto.PublicKey) bool {
	own, ok := key.Public().(interface{ Equal(crypto.PublicKey) bool })
	return ok && own.Equal(public)
}

// signed reports whether the CA signed the certificate in a file.
func (a authority) signed(file string) bool {
	certs, err := readCertificates(file)
	return err == nil && certs[0].CheckSignatureFrom(a.cert) == nil
}

// leaveOutIfOnly leaves out a flag whose file holds the CA and nothing else.
func (p *Plan) leaveOutIfOnly(ca authority, pod *staticPod, flag string) {
	if certs, err := readCertificates(pod.value(flag)); err == nil && len(certs) == 1 && certs[0].Equal(ca.cert) {
		p.leaveOut(pod, reasonCopied, flag)
	}
}

func (p *Plan) readServiceAccountKey() error {
	api, controllers := p.pods.apiserver, p.pods.controllers
	if api.value("service-account-signing-endpoint") != "" {
		return nil
	}
	key, text, err := readKey(api.value("service-account-signing-key-file"))
	if err != nil {
		return fmt.Errorf("the key that signs service-account tokens cannot be read: %w; without it, every pod's token would be refused", err)
	}
	p.keys.serviceAccount = text
	p.leaveOut(api, reasonCopied, "service-account-signing-key-file")
	if legacy, _, err := readKey(controllers.value("service-account-private-key-file")); err == nil && isPublicKeyOf(key, legacy.Public()) {
		p.leaveOut(controllers, reasonCopied, "service-account-private-key-file")
	}
	// During a rotation the API server also trusts other keys, and their tokens must stay valid.
	for _, arg := range api.args.Only("service-account-key-file") {
		text, _ := userfile.ReadInput(arg.Value) // validation reports the files that stay
		if trusted, err := keyutil.ParsePublicKeysPEM(text); err == nil && len(trusted) == 1 && isPublicKeyOf(key, trusted[0]) {
			p.leaveOutArg(api, arg, reasonCopied)
		}
	}
	return nil
}

// readEncryption leaves the flag in place, so that the file is validated with the other flags.
func (p *Plan) readEncryption() (err error) {
	if file := p.pods.apiserver.value("encryption-provider-config"); file != "" {
		if p.keys.encryption, err = userfile.ReadInput(file); err != nil {
			return fmt.Errorf("the encryption configuration cannot be read: %w; put it back, because Secrets cannot be decrypted without it", err)
		}
	}
	return nil
}

// convertKubeletTrust decides who signs kubelets' serving certificates.
//
// Master approves those by itself, which is safe only with a CA that nobody trusts for the
// API server. kubeadm's kubelets usually sign their own, and then master makes such a CA.
// Otherwise the cluster's CA stays their signer, and approval stays with the operator.
func (p *Plan) convertKubeletTrust() {
	api := p.pods.apiserver
	verified := api.value("kubelet-certificate-authority") != ""
	// Masters on an external etcd are adopted one by one, and must all get the same CA.
	if p.keys.signsKubelets = verified || p.kubeletsRequestCertificates() || p.source == nil; p.keys.signsKubelets {
		p.config.Controllers.ManualKubeletApproval = true
		p.note("The cluster's CA still signs kubelets' serving certificates, so master does not approve their requests. Approve them as you did before.")
	}
	if verified {
		p.leaveOutIfOnly(p.keys.cluster, api, "kubelet-certificate-authority")
	} else {
		api.set("kubelet-certificate-authority", "")
		p.note("As under kubeadm, the API server does not verify kubelets' serving certificates.")
	}
}

// kubeletsRequestCertificates asks this host's kubelet, whose configuration kubeadm gives to all of them.
func (p *Plan) kubeletsRequestCertificates() bool {
	var kubelet struct {
		ServerTLSBootstrap bool `json:"serverTLSBootstrap"`
	}
	text, err := userfile.ReadJSON(filepath.Join(p.KubeadmDir, "../../var/lib/kubelet/config.yaml"))
	return err == nil && yaml.Unmarshal(text, &kubelet) == nil && kubelet.ServerTLSBootstrap
}

// write fills a new store. What kubeadm has no counterpart of is created. So is etcd's CA,
// which keeps kubeadm's etcd certificates from passing for a master's.
func (k keys) write(store pki.Store) error {
	authorities := map[pki.Authority]authority{pki.ServingCA: k.cluster, pki.ClientCA: k.cluster, pki.FrontProxyCA: k.frontProxy}
	if k.signsKubelets {
		authorities[pki.KubeletServingCA] = k.cluster
	}
	files := map[string][]byte{store.ServiceAccountKey(): k.serviceAccount, store.EncryptionConfig(): k.encryption}
	for name, ca := range authorities {
		files[store.CACert(name)], files[store.CAKey(name)] = ca.certPEM, ca.keyPEM
	}
	for path, content := range files {
		if content == nil {
			continue
		}
		if err := atomicfile.Write(path, content); err != nil {
			return err
		}
	}
	if err := store.CreateRoots(); err != nil {
		return err
	}
	return store.RecordRoots()
}
