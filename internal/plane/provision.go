package plane

import (
	"cmp"
	"errors"
	"sync"
	"time"

	"k8s.io/apiserver/pkg/authentication/user"

	"github.com/master/master/internal/apiserver"
	"github.com/master/master/internal/atomicfile"
	"github.com/master/master/internal/datadir"
	"github.com/master/master/internal/etcd"
	"github.com/master/master/internal/membership"
	"github.com/master/master/internal/pki"
	"github.com/master/master/internal/upstream/version"
)

// supervisorName names the credentials with which a process that runs the API
// server grants components their rights. No component can have this name.
const supervisorName = "master.supervisor"

// statusLeaf names the status port's certificate.
const statusLeaf = "master.status"

// issuing keeps a reload, a renewal and a rotation from writing the same files at once.
var issuing sync.Mutex

// EtcdMember is the name of this directory's etcd member.
func (p *Plane) EtcdMember() string {
	metadata, _ := p.Dir.ReadMetadata() // Provision reports what is wrong with it
	return cmp.Or(metadata.EtcdMember, hostname(), "master")
}

// Kubeconfig holds the process's own credentials. Empty means its pod's.
func (p *Plane) Kubeconfig() string {
	if p.RunsAPIServer() {
		return p.Dir.Kubeconfig(supervisorName)
	}
	return string(p.Config.Kubeconfig)
}

// StatusCertFile holds the status port's certificate and key. It is empty in a
// process that has no CA to issue them.
func (p *Plane) StatusCertFile() string {
	if p.RunsAPIServer() {
		return p.PKI().LeafFile(statusLeaf)
	}
	return ""
}

// CertificateLifetime is how long the certificates that master renews are valid.
func (p *Plane) CertificateLifetime() time.Duration { return p.Config.Certificates.Lifetime }

// Provision makes the data directory fit the plane: keys on the first start,
// and whichever certificates and kubeconfigs are missing or out of date. The
// caller must hold the directory's lock.
func (p *Plane) Provision() error {
	metadata, err := p.Dir.ReadMetadata()
	if err != nil {
		return err
	}
	if p.RunsAPIServer() && !metadata.HasClusterKeys {
		if err := p.PKI().CreateRoots(); err != nil {
			return err
		}
	}
	if err := p.RenewCredentials(); err != nil {
		return err
	}
	var configFiles []string
	if p.Runs(etcd.Name) {
		var text []byte
		if text, configFiles, err = p.recordConfig(); err != nil {
			return err
		}
		if err := atomicfile.Write(p.Dir.LastConfig(), text); err != nil {
			return err
		}
	}
	member := p.EtcdMember()
	return p.Dir.UpdateMetadata(func(metadata *datadir.Metadata) {
		if p.RunsAPIServer() {
			metadata.HasClusterKeys, metadata.Endpoint = true, p.EndpointURL
		}
		if p.Runs(etcd.Name) {
			metadata.EtcdMember, metadata.ConfigFiles, metadata.Snapshots = member, configFiles, p.SnapshotDirectory()
		}
		if p.HoldsData() {
			metadata.ExternalEtcd = !p.Runs(etcd.Name)
		}
		// A process that leaves the directory's data alone has not upgraded it.
		if p.HoldsData() || !metadata.HasClusterKeys && !metadata.HasDatastore {
			metadata.KubernetesVersion = version.Kubernetes()
		}
		metadata.Kubeconfig = string(p.Config.Kubeconfig)
	})
}

// HoldsData reports whether the process stores the cluster's data or decides its form.
func (p *Plane) HoldsData() bool { return p.RunsAPIServer() || p.Runs(etcd.Name) }

// RenewCredentials reissues the certificates and kubeconfigs that need it.
func (p *Plane) RenewCredentials() error {
	if !p.RunsAPIServer() {
		return nil
	}
	issuing.Lock()
	defer issuing.Unlock()
	if err := p.PKI().RecordRoots(); err != nil {
		return err
	}
	return errors.Join(p.PKI().Renew(p.CertificateLifetime()), p.issueCredentials())
}

// RotateCredentials reissues them all, and returns the certificates' names.
func (p *Plane) RotateCredentials() ([]string, error) {
	if !p.RunsAPIServer() {
		return nil, errors.New("this process has no certificate authority; run this where the API server runs")
	}
	issuing.Lock()
	defer issuing.Unlock()
	names, err := p.PKI().Rotate(p.CertificateLifetime())
	if err != nil {
		return nil, err
	}
	return names, p.issueCredentials()
}

func (p *Plane) issueCredentials() error {
	store := p.PKI()
	leaves := append(apiserver.Leaves(p.Hosts),
		pki.Leaf{Name: statusLeaf, Authority: pki.ServingCA, User: StatusName, Hosts: append([]string{StatusName}, p.Hosts...)})
	if p.Runs(etcd.Name) {
		leaves = append(leaves, membership.PeerLeaf(p.Advertised.String()))
	}
	var errs []error
	for _, leaf := range leaves {
		leaf.Lifetime = p.CertificateLifetime()
		_, err := store.Ensure(leaf)
		errs = append(errs, err)
	}
	clients := []pki.Leaf{{Name: supervisorName, User: "system:master:supervisor", Groups: []string{user.SystemPrivilegedGroup}}}
	for _, part := range p.Parts {
		if part.Locked != nil {
			clients = append(clients, pki.Leaf{Name: part.Name, User: part.Locked.UserName()})
		}
	}
	for _, leaf := range clients {
		leaf.Authority, leaf.Lifetime = pki.ClientCA, p.CertificateLifetime()
		errs = append(errs, store.WriteKubeconfig(p.Dir.Kubeconfig(leaf.Name), p.LocalURL, leaf))
	}
	return errors.Join(append(errs, p.writeAdminKubeconfig())...)
}

// writeAdminKubeconfig embeds the credential, since people copy this file.
func (p *Plane) writeAdminKubeconfig() error {
	leaf := pki.Leaf{
		Name: "master.admin", Authority: pki.ClientCA, User: "admin", Groups: []string{user.SystemPrivilegedGroup}, Lifetime: p.CertificateLifetime(),
	}
	credential, err := p.PKI().Ensure(leaf)
	if err != nil {
		return err
	}
	kubeconfig, err := p.PKI().PortableKubeconfig(p.LocalURL, leaf.User, credential)
	if err != nil {
		return err
	}
	return atomicfile.Write(p.Dir.AdminKubeconfig(), kubeconfig)
}
