package tunnel

import (
	"context"
	"crypto/rand"
	"crypto/tls"
	"fmt"
	"net"
	"net/netip"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/keepalive"
	"google.golang.org/grpc/test/bufconn"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/kubernetes"
	konnectivity "sigs.k8s.io/apiserver-network-proxy/konnectivity-client/pkg/client"
	"sigs.k8s.io/apiserver-network-proxy/konnectivity-client/proto/client"
	upstream "sigs.k8s.io/apiserver-network-proxy/pkg/server"
	"sigs.k8s.io/apiserver-network-proxy/pkg/server/proxystrategies"
	"sigs.k8s.io/apiserver-network-proxy/proto/agent"

	"github.com/master/master/internal/files/descriptors"
	"github.com/master/master/internal/kube/egress"
	"github.com/master/master/internal/pki"
	"github.com/master/master/pkg/component"
)

// audience is that of the agents' tokens, which the API server therefore does not accept.
const audience = "system:konnectivity-server"

const (
	// A silent agent is pinged after pingInterval, and dropped after as long again. Until
	// then it is still given connections.
	pingInterval = 10 * time.Second
	// idleTimeout closes the connection of a client that has not become an agent.
	idleTimeout = 10 * time.Second
	// maxStreams is the limit for one connection. An agent needs one.
	maxStreams = 8
	// dialTimeout ends a dial that its agent never answers. The agent's own limit is 5 s.
	dialTimeout = 15 * time.Second
	// queuedPackets is upstream's default.
	queuedPackets = 10
	// frontendBuffer is the size in bytes of each direction of a connection in memory.
	frontendBuffer = 32 << 10
	// changeInterval is how often the list of masters is read.
	changeInterval = 2 * time.Second
)

// strategies prefer the agent on the node that is dialled, and then take any agent.
var strategies = []proxystrategies.ProxyStrategy{proxystrategies.ProxyStrategyDestHost, proxystrategies.ProxyStrategyDefault}

// server is a Konnectivity server for one list of masters.
type server struct {
	proxy  *upstream.ProxyServer
	store  pki.Store
	agents *agents
	relay  *relay
	// port accepts the agents. frontend accepts the API server, in memory, so nothing else
	// on the host can dial through the tunnel.
	port     net.Listener
	frontend *bufconn.Listener
}

// newServer opens the port, which serveUntil closes.
func newServer(ctx context.Context, address netip.AddrPort, store pki.Store, known masters, reviewer kubernetes.Interface, route *egress.Route) (*server, error) {
	s := &server{store: store, relay: newRelay(known.addresses, store), frontend: bufconn.Listen(frontendBuffer)}
	if _, err := s.certificate(nil); err != nil {
		return nil, err
	}
	port, err := new(net.ListenConfig).Listen(ctx, "tcp", address.String())
	if err != nil {
		return nil, fmt.Errorf("%w; stop what listens there, or choose another tunnel.port", err)
	}
	s.port, s.agents = descriptors.Limit(port), newAgents(route, s.dial)
	s.proxy = upstream.NewProxyServer(pki.Hostname()+"_"+rand.Text(), strategies, known.count, &upstream.AgentTokenAuthenticationOptions{
		Enabled: true, AgentNamespace: metav1.NamespaceSystem, AgentServiceAccount: egress.AgentName,
		AuthenticationAudience: audience, KubernetesClient: reviewer,
	}, queuedPackets)
	s.proxy.SetBackendDialTimeout(dialTimeout)
	return s, nil
}

// certificate reads the file for each handshake, so a renewal needs no restart.
func (s *server) certificate(*tls.ClientHelloInfo) (*tls.Certificate, error) {
	pair, err := tls.LoadX509KeyPair(s.store.LeafFile(Name), s.store.LeafFile(Name))
	return &pair, err
}

// serveUntil serves until ctx ends or outdated returns true, and then closes every connection.
func (s *server) serveUntil(ctx context.Context, outdated func() bool) error {
	forAgents := grpc.NewServer(
		grpc.Creds(credentials.NewTLS(&tls.Config{GetCertificate: s.certificate, MinVersion: tls.VersionTLS12})),
		grpc.KeepaliveParams(keepalive.ServerParameters{Time: pingInterval, Timeout: pingInterval, MaxConnectionIdle: idleTimeout}),
		grpc.KeepaliveEnforcementPolicy(keepalive.EnforcementPolicy{MinTime: pingInterval / 2, PermitWithoutStream: true}),
		grpc.ConnectionTimeout(idleTimeout), grpc.MaxConcurrentStreams(maxStreams), grpc.WaitForHandlers(true))
	agent.RegisterAgentServiceServer(forAgents, s)
	forAPIServer := grpc.NewServer(grpc.WaitForHandlers(true))
	client.RegisterProxyServiceServer(forAPIServer, s.proxy)

	ctx, stop := context.WithCancel(ctx)
	defer stop()
	defer s.relay.wait()
	// The two servers stop at the same time, because a handler of one may be waiting to
	// send to a client of the other.
	return component.Parallel(ctx,
		func(ctx context.Context) error { return serve(ctx, forAgents, s.port) },
		func(ctx context.Context) error { return serve(ctx, forAPIServer, s.frontend) },
		func(ctx context.Context) error {
			defer stop()
			// Its only error is the end of ctx.
			_ = wait.PollUntilContextCancel(ctx, changeInterval, false, func(context.Context) (bool, error) { return outdated(), nil })
			return nil
		})
}

// serve runs a gRPC server until ctx ends, and waits for its handlers.
func serve(ctx context.Context, rpc *grpc.Server, listener net.Listener) error {
	tracked := track(listener)
	return component.Parallel(ctx,
		func(context.Context) error {
			if err := rpc.Serve(tracked); ctx.Err() == nil {
				return err
			}
			return nil
		},
		func(ctx context.Context) error {
			<-ctx.Done()
			rpc.Stop()
			return nil
		})
}

// dial connects to an address through an agent, as kube-apiserver's own gRPC egress does.
func (s *server) dial(ctx context.Context, _, address string) (net.Conn, error) {
	// The connection outlives the dial's context. Closing it, or stopping the server, ends it.
	tunnel, err := konnectivity.CreateSingleUseGrpcTunnelWithContext(ctx, context.Background(), Name,
		grpc.WithContextDialer(func(ctx context.Context, _ string) (net.Conn, error) { return s.frontend.DialContext(ctx) }),
		grpc.WithTransportCredentials(insecure.NewCredentials()))
	var conn net.Conn
	if err == nil {
		conn, err = tunnel.DialContext(ctx, "tcp", address)
	}
	if err != nil {
		return nil, fmt.Errorf("dialling %s through the tunnel: %w", address, err)
	}
	return conn, nil
}
