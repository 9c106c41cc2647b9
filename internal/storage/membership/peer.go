package membership

import (
	"cmp"
	"errors"
	"net/netip"

	"go.etcd.io/etcd/client/pkg/v3/transport"

	"github.com/master/master/internal/pki"
	"github.com/master/master/internal/storage/datadir"
)

// PeerLeafName names the certificate with which members authenticate each other.
const PeerLeafName = "etcd.peer"

// ErrRemoved means that this member has been removed from the cluster.
var ErrRemoved = errors.New("this master has been removed from its cluster; to add it again, start it with --join and a new join file")

// Peer holds the addresses on which this member listens for other members, and at which
// they reach it.
type Peer struct{ Listen, Advertise netip.AddrPort }

// URL is the member's address in the cluster.
func (p Peer) URL() string { return "https://" + p.Advertise.String() }

// LocalName returns the name of the directory's etcd member.
func LocalName(dir datadir.Dir) string {
	metadata, _ := dir.ReadMetadata() // the start reports damaged metadata
	return cmp.Or(metadata.EtcdMember, pki.Hostname(), "master")
}

// PeerLeaf describes the certificate of a member with these addresses.
func PeerLeaf(addresses ...string) pki.Leaf {
	return pki.Leaf{Name: PeerLeafName, Authority: pki.EtcdCA, User: "master-peer", Hosts: append([]string{ServerName}, addresses...)}
}

// PeerTLS is the mutual TLS between members. etcd reads the certificate for each
// connection, so a renewal needs no restart.
func PeerTLS(store pki.Store) transport.TLSInfo {
	return transport.TLSInfo{
		CertFile: store.LeafFile(PeerLeafName), KeyFile: store.LeafFile(PeerLeafName),
		TrustedCAFile: store.CACert(pki.EtcdCA), ClientCertAuth: true,
		// The CA signs only members' certificates, and a host with several addresses may dial
		// from any of them.
		SkipClientSANVerify: true,
	}
}
