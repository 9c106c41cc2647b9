package plane

import (
	"cmp"
	"errors"
	"os"

	"k8s.io/apiserver/pkg/authentication/user"

	"github.com/master/master/internal/apiserver"
	"github.com/master/master/internal/atomicfile"
	"github.com/master/master/internal/etcd"
	"github.com/master/master/internal/pki"
	"github.com/master/master/internal/upstream/version"
)

// supervisorName names the credentials with which a process that runs the API
// server grants components their rights. No component can have this name.
const supervisorName = "master.supervisor"

// statusLeaf names the status port's certificate.
const statusLeaf = "master.status"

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

// Provision makes the data directory fit the plane: keys on the first start,
// and whichever certificates and kubeconfigs are missing or out of date. The
// caller must hold the directory's lock.
func (p *Plane) Provision() error {
	metadata, err := p.Dir.ReadMetadata()
	if err != nil {
		return err
	}
	if p.RunsAPIServer() {
		// etcd's data counts too, in case the metadata was lost with the keys.
		_, noDatastore := os.Stat(p.Dir.Etcd())
		if !metadata.HasClusterKeys && (metadata.Format > 0 || noDatastore != nil) {
			if err := p.PKI().CreateRoots(); err != nil {
				return err
			}
		}
		if err := p.PKI().CheckRoots(); err != nil {
			return err
		}
		if err := p.issueCredentials(); err != nil {
			return err
		}
		metadata.HasClusterKeys, metadata.Endpoint = true, p.EndpointURL
	}
	if p.Runs(etcd.Name) {
		metadata.EtcdMember = p.EtcdMember()
	}
	metadata.KubernetesVersion, metadata.Kubeconfig = version.Kubernetes(), string(p.Config.Kubeconfig)
	return p.Dir.WriteMetadata(metadata)
}

func (p *Plane) issueCredentials() error {
	store := p.PKI()
	var errs []error
	for _, leaf := range append(apiserver.Leaves(p.Hosts), pki.Leaf{Name: statusLeaf, Authority: pki.ServingCA, User: "master-status", Hosts: p.Hosts}) {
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
		leaf.Authority = pki.ClientCA
		errs = append(errs, store.WriteKubeconfig(p.Dir.Kubeconfig(leaf.Name), p.LocalURL, leaf))
	}
	return errors.Join(append(errs, p.writeAdminKubeconfig())...)
}

// writeAdminKubeconfig embeds the credential, since people copy this file.
func (p *Plane) writeAdminKubeconfig() error {
	leaf := pki.Leaf{Name: "master.admin", Authority: pki.ClientCA, User: "admin", Groups: []string{user.SystemPrivilegedGroup}}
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
