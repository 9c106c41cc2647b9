package tunnel

import (
	"context"
	"errors"
	"io"
	"sync"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/keepalive"
	"google.golang.org/grpc/metadata"
	"k8s.io/klog/v2"
	"sigs.k8s.io/apiserver-network-proxy/konnectivity-client/proto/client"
	"sigs.k8s.io/apiserver-network-proxy/proto/agent"
	"sigs.k8s.io/apiserver-network-proxy/proto/header"

	"github.com/master/master/internal/pki"
)

const (
	// relayedHeader marks a stream that must not be relayed again.
	relayedHeader = "master-relayed"
	// offerTimeout is how long another master has to accept an agent.
	offerTimeout = 5 * time.Second
	// maxOffers bounds the descriptors that are spent on agents that nobody has authenticated yet.
	maxOffers = 16
)

// relay passes an agent's stream on to a master that lacks the agent.
//
// An agent knows one address, and dials it until it has a stream to every server. Upstream
// relies on a load balancer to spread those streams. With the relay, the address can also
// be a virtual IP, or that of a single master.
type relay struct {
	addresses []string
	store     pki.Store
	// offers holds a token for each offer that awaits its answer.
	offers  chan struct{}
	copying sync.WaitGroup
}

func newRelay(addresses []string, store pki.Store) *relay {
	return &relay{addresses: addresses, store: store, offers: make(chan struct{}, maxOffers)}
}

func isRelayed(ctx context.Context) bool {
	return len(metadata.ValueFromIncomingContext(ctx, relayedHeader)) > 0
}

// wait returns once every relayed stream has ended. The gRPC server must have stopped.
func (r *relay) wait() { r.copying.Wait() }

// offer offers a stream to each master in turn. If one accepts, offer returns when the stream ends.
func (r *relay) offer(stream agent.AgentService_ConnectServer) (relayed bool, err error) {
	for _, address := range r.addresses {
		if relayed, err = r.offerTo(address, stream); relayed {
			return true, err
		}
		klog.V(2).InfoS("Another master did not take an agent", "address", address, "err", err)
	}
	return false, nil
}

func (r *relay) offerTo(address string, stream agent.AgentService_ConnectServer) (relayed bool, err error) {
	trust, err := credentials.NewClientTLSFromFile(r.store.CACert(pki.ServingCA), serverName)
	if err != nil {
		return false, err
	}
	conn, err := grpc.NewClient("passthrough:///"+address, grpc.WithTransportCredentials(trust), grpc.WithNoProxy(),
		grpc.WithKeepaliveParams(keepalive.ClientParameters{Time: pingInterval, Timeout: pingInterval}))
	if err != nil {
		return false, err
	}
	defer conn.Close()
	ctx, cancel := context.WithCancel(stream.Context())
	defer cancel()
	onward, greeting, err := r.open(ctx, cancel, conn)
	if err != nil {
		return false, err
	}
	if err := stream.SendHeader(greeting); err != nil {
		return true, err
	}
	// Only the handler's return ends a read from the agent, so this goroutine outlives it.
	r.copying.Go(func() {
		defer cancel()
		_ = copyPackets(onward.Send, stream.Recv) // The other direction reports the failure.
	})
	return true, copyPackets(stream.Send, onward.Recv)
}

// open presents the agent of ctx to another master, and returns the header with which that
// master accepts it. It calls cancel if the master takes too long.
func (r *relay) open(ctx context.Context, cancel func(), conn *grpc.ClientConn) (agent.AgentService_ConnectClient, metadata.MD, error) {
	select {
	case r.offers <- struct{}{}:
		defer func() { <-r.offers }()
	default:
		return nil, nil, errors.New("too many other agents are being offered")
	}
	defer time.AfterFunc(offerTimeout, cancel).Stop()

	incoming, _ := metadata.FromIncomingContext(ctx)
	outgoing := pick(incoming, header.AgentID, header.AgentIdentifiers, header.AuthenticationTokenContextKey)
	outgoing.Set(relayedHeader, "true")
	onward, err := agent.NewAgentServiceClient(conn).Connect(metadata.NewOutgoingContext(ctx, outgoing))
	if err != nil {
		return nil, nil, err
	}
	if answer, _ := onward.Header(); len(answer.Get(header.ServerID)) > 0 {
		return onward, pick(answer, header.ServerID, header.ServerCount), nil
	}
	// A refusal has no header, and its reason comes with the first read.
	_, err = onward.Recv()
	return nil, nil, errors.Join(errors.New("it refused"), err)
}

func pick(all metadata.MD, keys ...string) metadata.MD {
	picked := metadata.MD{}
	for _, key := range keys {
		picked.Set(key, all.Get(key)...)
	}
	return picked
}

func copyPackets(send func(*client.Packet) error, receive func() (*client.Packet, error)) error {
	for {
		packet, err := receive()
		if err == nil {
			err = send(packet)
		}
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
	}
}
