// Package credentials issues the certificates and kubeconfigs that a process
// with the cluster's keys needs for itself and for its components.
package credentials

import (
	"errors"
	"fmt"
	"sync"
	"time"

	"k8s.io/apiserver/pkg/authentication/user"

	"github.com/master/master/internal/components"
	"github.com/master/master/internal/files/atomicfile"
	"github.com/master/master/internal/pki"
	"github.com/master/master/internal/storage/datadir"
)

// StatusName is in the certificate of every status port, and scrapers verify it.
// It is the only name in a split unit's certificate, so that a unit cannot pass
// for the API server.
const StatusName = "master-status"

// These names contain a dot, so no component can have one of them.
const (
	supervisorName = "master.supervisor"
	statusLeafName = "master.status"
	adminLeafName  = "master.admin"
)

// authorityWarning is how long before a CA expires the operator is told.
const authorityWarning = 90 * 24 * time.Hour

// issuing serializes reloads, renewals and rotations, which write the same files.
var issuing sync.Mutex

// ServerFiles are the files with which a server does mutual TLS.
type ServerFiles struct{ CertFile, KeyFile, ClientCAFile string }

// StatusFiles returns the status port's files, as issued in a data directory.
func StatusFiles(dir datadir.Dir) ServerFiles {
	store := pki.Store(dir.PKI())
	return ServerFiles{store.LeafFile(statusLeafName), store.LeafFile(statusLeafName), store.CACert(pki.ClientCA)}
}

// SupervisorKubeconfig holds the credentials with which the process itself calls its API server.
func SupervisorKubeconfig(dir datadir.Dir) string { return dir.Kubeconfig(supervisorName) }

// Issuer keeps the credentials of one configuration in its data directory.
type Issuer struct {
	Dir      datadir.Dir
	Lifetime time.Duration
	// ServerURL reaches the API server from this host.
	ServerURL string
	// Hosts are the names and addresses of this host.
	Hosts []string
	// Components declare their own users and certificates.
	Components components.List
	// Others are certificates that no component declares.
	Others []pki.Leaf
}

func (i Issuer) store() pki.Store { return pki.Store(i.Dir.PKI()) }

// Renew issues the certificates and kubeconfigs that are missing or out of date.
// It only replaces files: servers watch theirs, and clients poll.
func (i Issuer) Renew() error {
	issuing.Lock()
	defer issuing.Unlock()
	return i.renew()
}

// SetRotation records a rotation of a CA, and then renews, so that the certificates and
// kubeconfigs follow it.
func (i Issuer) SetRotation(authority pki.Authority, rotation pki.Rotation) error {
	issuing.Lock()
	defer issuing.Unlock()
	if err := i.store().SetRotation(authority, rotation); err != nil {
		return err
	}
	return i.renew()
}

func (i Issuer) renew() error {
	if err := i.store().RecordRoots(); err != nil {
		return err
	}
	if err := i.store().SyncFiles(); err != nil {
		return err
	}
	return errors.Join(i.store().Renew(i.leaves(), i.Lifetime), i.writeKubeconfigs())
}

// Rotate reissues every certificate, and returns their names.
func (i Issuer) Rotate() ([]string, error) {
	issuing.Lock()
	defer issuing.Unlock()
	names, err := i.store().Rotate(i.leaves(), i.Lifetime)
	if err != nil {
		return nil, err
	}
	return names, i.writeKubeconfigs()
}

// CheckAuthorities reports each CA that is about to expire, since master does not renew those.
func (i Issuer) CheckAuthorities() error {
	certificates, err := i.store().Certificates()
	errs := []error{err}
	for _, certificate := range certificates {
		if certificate.Kind == pki.KindAuthority && certificate.Rotation == "" && time.Until(certificate.NotAfter) < authorityWarning {
			errs = append(errs, fmt.Errorf("%s is valid until %s; renew it with the same key, or replace it with `master certs rotate-ca`", certificate.File, certificate.NotAfter.Format(time.DateOnly)))
		}
	}
	return errors.Join(errs...)
}

func (i Issuer) leaves() []pki.Leaf {
	leaves := append(i.clients(), i.admin(),
		pki.Leaf{Name: statusLeafName, Authority: pki.ServingCA, User: StatusName, Hosts: append([]string{StatusName}, i.Hosts...)})
	for _, c := range i.Components {
		leaves = append(leaves, c.Certificates...)
	}
	return append(leaves, i.Others...)
}

// clients are the leaves that get a kubeconfig for use on this host.
func (i Issuer) clients() []pki.Leaf {
	clients := []pki.Leaf{{Name: supervisorName, Authority: pki.ClientCA, User: "system:master:supervisor", Groups: []string{user.SystemPrivilegedGroup}}}
	for _, c := range i.Components {
		if c.HasLease() {
			clients = append(clients, pki.Leaf{Name: c.Name, Authority: pki.ClientCA, User: c.User})
		}
	}
	return clients
}

func (i Issuer) admin() pki.Leaf {
	return pki.Leaf{Name: adminLeafName, Authority: pki.ClientCA, User: "admin", Groups: []string{user.SystemPrivilegedGroup}, Lifetime: i.Lifetime}
}

func (i Issuer) writeKubeconfigs() error {
	var errs []error
	for _, leaf := range i.clients() {
		errs = append(errs, i.store().WriteKubeconfig(i.Dir.Kubeconfig(leaf.Name), i.ServerURL, leaf))
	}
	return errors.Join(append(errs, i.writeAdminKubeconfig())...)
}

// writeAdminKubeconfig embeds the credential, because people copy this file.
func (i Issuer) writeAdminKubeconfig() error {
	leaf := i.admin()
	credential, err := i.store().Ensure(leaf)
	if err != nil {
		return err
	}
	kubeconfig, err := i.store().PortableKubeconfig(i.ServerURL, leaf.User, credential)
	if err != nil {
		return err
	}
	return atomicfile.Write(i.Dir.AdminKubeconfig(), kubeconfig)
}
