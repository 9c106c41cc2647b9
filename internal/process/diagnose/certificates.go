package diagnose

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"path/filepath"
	"time"

	"k8s.io/apimachinery/pkg/util/duration"
	"k8s.io/client-go/rest"
	certutil "k8s.io/client-go/util/cert"

	"github.com/master/master/internal/files/userfile"
	"github.com/master/master/internal/kube/clientconfig"
	"github.com/master/master/internal/pki"
	"github.com/master/master/pkg/config"
)

// A CA gets more notice than other certificates, because its renewal must reach every node.
const (
	authorityNotice = 90 * 24 * time.Hour
	leafNotice      = 30 * 24 * time.Hour
)

func (d *Diagnosis) checkCertificates(context.Context) []Finding {
	if d.badMetadata != nil {
		return skipped(errUnreadable)
	}
	found, count := d.checkConfigured()
	if store := pki.Store(d.Dir.PKI()); d.metadata.HasClusterKeys {
		if err := store.CheckRoots(); err != nil {
			found = append(found, problem("Put the file back from another master or a backup, or stop master and run `master snapshot restore FILE`.", "%v", err)...)
		}
		leaves, _ := filepath.Glob(store.LeafFile("*")) // a directory with a pattern in its name matches nothing
		for _, file := range leaves {
			if _, err := tls.LoadX509KeyPair(file, file); err != nil {
				found = append(found, problem("Restart master, which reissues the certificates that it uses.", "%s is unusable: %v", file, err)...)
			}
		}
		certificates, err := store.Certificates()
		if err != nil {
			found = append(found, skipped(err)...)
		}
		for _, certificate := range certificates {
			found, count = append(found, judgeStored(certificate)...), count+1
		}
	}
	if count == 0 && len(found) == 0 {
		return skipped(errors.New("there are none yet"))
	}
	return orHealthy(found, "%d certificates, none near its end", count)
}

func judgeStored(c pki.Certificate) []Finding {
	switch c.Kind {
	case pki.KindAuthority:
		return judgeExpiry("the CA "+c.File, c.NotAfter, authorityNotice, Problem, "Renew the CA, as the manual's page on certificates describes.")
	case pki.KindManaged:
		// Master renews these with a third of their life left, however short that is.
		return judgeExpiry(c.File, c.NotAfter, 0, Problem, "Run `master certs rotate`, or start master. If it stays, check the clock and the CA.")
	default:
		return judgeExpiry(fmt.Sprintf("the certificate %s, issued to %q,", c.Name, c.Subject), c.NotAfter, leafNotice, Warning,
			"If it is still in use, give its holder a new one with `master kubeconfig` or `master split`.")
	}
}

func judgeExpiry(what string, end time.Time, notice time.Duration, expired Severity, remedy string) []Finding {
	switch left := time.Until(end); {
	case left <= 0:
		return finding(expired, remedy, "%s expired %s ago", what, duration.HumanDuration(-left))
	case left < notice:
		return warning(remedy, "%s expires in %s", what, duration.HumanDuration(left))
	default:
		return nil
	}
}

// checkConfigured checks the certificates that the configuration names, which master did not issue here.
func (d *Diagnosis) checkConfigured() (found []Finding, count int) {
	check := func(what string, bundle []byte) {
		certs, err := certutil.ParseCertsPEM(bundle)
		if err != nil {
			return // the check of the configuration reports this
		}
		// A short-lived certificate is renewed by a program, so its notice is short too.
		notice := min(leafNotice, certs[0].NotAfter.Sub(certs[0].NotBefore)/10)
		found, count = append(found, judgeExpiry(what, certs[0].NotAfter, notice, Problem, "Replace it. For a split unit, run `master split` again.")...), count+1
	}
	cfg := d.Effective
	files := []config.Path{cfg.Status.CertFile, cfg.Etcd.CertFile, cfg.Etcd.CAFile}
	for _, arg := range cfg.APIServer.Args.Only("tls-cert-file", "etcd-certfile", "kubelet-client-certificate", "proxy-client-cert-file") {
		files = append(files, config.Path(arg.Value))
	}
	for _, file := range files {
		bundle, _ := userfile.ReadInput(string(file)) // an unset or unreadable file has no certificate
		check(string(file), bundle)
	}
	if cfg.Kubeconfig != "" {
		if client, err := clientconfig.LoadKubeconfig(string(cfg.Kubeconfig)); err == nil && rest.LoadTLSFiles(client) == nil {
			check("the client certificate of "+string(cfg.Kubeconfig), client.CertData)
			check("the CA of "+string(cfg.Kubeconfig), client.CAData)
		}
	}
	return found, count
}
