package plane

import (
	"context"
	"fmt"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/master/master/internal/apiserver"
	"github.com/master/master/internal/datadir"
	"github.com/master/master/internal/etcd"
	"github.com/master/master/internal/membership"
	"github.com/master/master/internal/supervisor"
	"github.com/master/master/internal/upstream/flags"
	"github.com/master/master/pkg/config"
)

func (p *Plane) etcd() Part {
	server := &etcd.Server{Dir: p.Dir, Member: p.EtcdMember, Peer: p.Peer(), MinFree: p.MinFreeSpace(), Args: p.Config.Etcd.Args}
	return Part{
		Name: etcd.Name,
		Describe: func() (config.Args, []string, error) {
			own := config.Args{p.setting("min-free-space", p.Config.Etcd.MinFreeSpace, "etcd.minFreeSpace")}
			if metadata, _ := p.Dir.ReadMetadata(); metadata.Membership.Clustered {
				own = append(own, p.setting("initial-advertise-peer-urls", server.Peer.URL(), "etcd.peerPort"))
			}
			return append(server.Flags(), own...), nil, nil
		},
		Verify: func(context.Context) error { return server.Verify() },
		Run: func(ctx context.Context, attempt *supervisor.Attempt, runtime Runtime) error {
			return server.Run(ctx, attempt, runtime.EtcdLog, runtime.OnStorage)
		},
	}
}

// MinFreeSpace is what the datastore's disk keeps free, beyond the room to defragment.
func (p *Plane) MinFreeSpace() datadir.Bytes {
	quantity := resource.MustParse(p.Config.Etcd.MinFreeSpace)
	return datadir.Bytes(quantity.Value())
}

// unusedStorageSettings names those that were given to a process which has no use for them.
func (p *Plane) unusedStorageSettings() (notices []string) {
	for _, setting := range []struct{ field, component string }{{"certificates", apiserver.Name}, {"snapshots", etcd.Name}, {"etcd.peerPort", etcd.Name}} {
		if origin := p.Config.Origin(setting.field); origin != config.OriginDefault && !p.Runs(setting.component) {
			notices = append(notices, fmt.Sprintf("%s: %s is not used, because %s does not run in this process", origin, setting.field, setting.component))
		}
	}
	return notices
}

func (p *Plane) apiserver() Part {
	part := Part{
		Name: apiserver.Name,
		Describe: func() (config.Args, []string, error) {
			return p.apiServer().Flags(), flags.Files(p.Config.APIServer.Args), p.badGlobals[apiserver.Name]
		},
		Verify: func(ctx context.Context) error {
			if err := p.badGlobals[apiserver.Name]; err != nil {
				return err
			}
			return p.apiServer().Verify(ctx)
		},
		Run: func(ctx context.Context, attempt *supervisor.Attempt, runtime Runtime) error {
			if err := p.badGlobals[apiserver.Name]; err != nil {
				return supervisor.Because(supervisor.ReasonConfig, err)
			}
			server := p.apiServer()
			if p.Runs(etcd.Name) {
				server.Join = &apiserver.VirtualHost{Name: membership.ServerName, CertFile: p.PKI().LeafFile(etcd.PeerLeaf), Handler: runtime.Join}
			}
			return server.Run(ctx, attempt)
		},
	}
	if p.Runs(etcd.Name) {
		part.DependsOn = []string{etcd.Name}
	}
	return part
}

// apiServer is built on each use: etcd's address may depend on its directory existing.
func (p *Plane) apiServer() *apiserver.Server {
	cfg := p.Config
	settings := config.Args{
		p.setting("bind-address", cfg.BindAddress, "bindAddress"),
		p.setting("secure-port", strconv.Itoa(cfg.SecurePort), "securePort"),
		p.setting("advertise-address", p.Advertised.String(), "advertiseAddress"),
		p.setting("service-cluster-ip-range", strings.Join(cfg.ServiceCIDRs, ","), "serviceCIDRs"),
	}
	if p.Runs(etcd.Name) {
		socket, err := p.Dir.SocketAddress(etcd.Name)
		if err != nil {
			socket = p.Dir.SocketPath(etcd.Name) // only for show: etcd fails for the same reason
		}
		settings = append(settings, flags.Defaults("etcd-servers", "unix://"+socket)...)
	}
	for _, external := range []config.Arg{
		p.setting("etcd-servers", strings.Join(cfg.Etcd.Servers, ","), "etcd.servers"),
		p.setting("etcd-cafile", string(cfg.Etcd.CAFile), "etcd.caFile"),
		p.setting("etcd-certfile", string(cfg.Etcd.CertFile), "etcd.certFile"),
		p.setting("etcd-keyfile", string(cfg.Etcd.KeyFile), "etcd.keyFile"),
	} {
		if external.Value != "" {
			settings = append(settings, external)
		}
	}
	return &apiserver.Server{PKI: p.PKI(), LoopbackOnly: p.Advertised.IsLoopback(), Settings: settings, Args: cfg.APIServer.Args}
}
