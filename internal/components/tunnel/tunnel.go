// Package tunnel is the component that runs upstream's Konnectivity server. Agents on the
// nodes connect to it, and the API server of the same process dials through them.
//
// The server is assembled from upstream's ProxyServer. Upstream's command would also open
// two ports that need no credentials, change the process's umask, read its certificate
// only once, and leave its listeners open after a failed start.
package tunnel

import (
	"context"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"time"

	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/master/master/internal/components"
	"github.com/master/master/internal/files/configfile"
	"github.com/master/master/internal/kube/egress"
	"github.com/master/master/internal/pki"
	"github.com/master/master/internal/storage/datadir"
	"github.com/master/master/internal/supervisor"
	"github.com/master/master/pkg/config"
)

// Name is the component's name.
const Name = "tunnel"

// serverName is in every tunnel's certificate, and masters verify each other by it.
const serverName = "master-tunnel"

// Anyone who reaches the port can cause a TokenReview, and the API server's flow control
// does not limit the process's own client.
const (
	reviewsPerSecond = 100
	reviewTimeout    = 10 * time.Second
)

// Options configure the tunnel.
type Options struct {
	config.Tunnel
	Origins     configfile.Origins
	Dir         datadir.Dir
	BindAddress string
	// PeerPort is the port of this master's etcd, from which the default port follows.
	PeerPort uint16
	// Hosts are the names and addresses in its serving certificate.
	Hosts []string
}

// New returns the component.
func New(o Options) components.Component {
	leaf := pki.Leaf{Name: Name, Authority: pki.ServingCA, User: serverName, Hosts: append([]string{serverName}, o.Hosts...)}
	return components.Component{Name: Name, Certificates: []pki.Leaf{leaf}, Configure: func() (components.Plan, error) {
		settings := config.Args{
			o.Origins.Arg("bind-address", o.BindAddress, "bindAddress"),
			o.Origins.Arg("port", strconv.Itoa(o.port()), "tunnel.port"),
		}
		if len(o.Servers) > 0 {
			settings = append(settings, o.Origins.Arg("servers", strings.Join(o.Servers, ","), "tunnel.servers"))
		}
		return components.Plan{Settings: settings, Run: o.run}, nil
	}}
}

func (o Options) port() int { return Port(o.Tunnel, o.PeerPort) }

func (o Options) address() netip.AddrPort {
	return netip.AddrPortFrom(netip.MustParseAddr(o.BindAddress), uint16(o.port()))
}

// run starts a new server whenever a master joins or is removed. An agent learns how many
// servers to connect to only when it connects, so it has to be disconnected.
func (o Options) run(ctx context.Context, attempt *supervisor.Attempt, host components.Host) error {
	reviewer := rest.CopyConfig(host.Admin)
	reviewer.RateLimiter, reviewer.QPS, reviewer.Burst, reviewer.Timeout = nil, reviewsPerSecond, reviewsPerSecond, reviewTimeout
	client, err := kubernetes.NewForConfig(reviewer)
	if err != nil {
		return err
	}
	defer host.Egress.UseDirect(egress.ErrDown)
	for ctx.Err() == nil {
		known, err := o.masters()
		if err != nil {
			return err
		}
		s, err := newServer(ctx, o.address(), pki.Store(o.Dir.PKI()), known, client, host.Egress)
		if err != nil {
			return err
		}
		attempt.Running()
		err = s.serveUntil(ctx, func() bool {
			now, err := o.masters()
			return err == nil && !slices.Equal(now.addresses, known.addresses)
		})
		if err != nil {
			return err
		}
	}
	return nil
}
