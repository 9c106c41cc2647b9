package tunnel

import (
	"context"
	"errors"
	"io"
	"net"
	"net/netip"
	"slices"
	"sync"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	authenticationv1 "k8s.io/api/authentication/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	authenticationclient "k8s.io/client-go/kubernetes/typed/authentication/v1"
	"sigs.k8s.io/apiserver-network-proxy/konnectivity-client/proto/client"
	"sigs.k8s.io/apiserver-network-proxy/proto/agent"
	"sigs.k8s.io/apiserver-network-proxy/proto/header"

	"github.com/master/master/internal/kube/egress"
	"github.com/master/master/internal/pki"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// reviewer takes each token for the name of a service account in kube-system.
type reviewer struct {
	kubernetes.Interface
	authenticationclient.AuthenticationV1Interface
}

func (r reviewer) AuthenticationV1() authenticationclient.AuthenticationV1Interface { return r }
func (r reviewer) TokenReviews() authenticationclient.TokenReviewInterface          { return r }

func (reviewer) Create(_ context.Context, review *authenticationv1.TokenReview, _ metav1.CreateOptions) (*authenticationv1.TokenReview, error) {
	review.Status.Authenticated, review.Status.User.Username = true, "system:serviceaccount:kube-system:"+review.Spec.Token
	return review, nil
}

func newStore(t *testing.T) pki.Store {
	store := pki.Store(t.TempDir())
	must(t, store.CreateAuthority(pki.ServingCA))
	_, err := store.Ensure(New(Options{}).Certificates[0])
	must(t, err)
	return store
}

func startServer(t *testing.T, store pki.Store, others ...string) (address string, stop func()) {
	s, err := newServer(t.Context(), netip.MustParseAddrPort("127.0.0.1:0"), store, masters{len(others) + 1, others}, reviewer{}, egress.NewRoute())
	must(t, err)
	ctx, cancel := context.WithCancel(t.Context())
	ended := make(chan error)
	go func() { ended <- s.serveUntil(ctx, func() bool { return false }) }()
	stop = sync.OnceFunc(func() {
		cancel()
		must(t, <-ended)
	})
	t.Cleanup(stop)
	return s.port.Addr().String(), stop
}

// connect returns an agent's stream, and the ID of the server that accepted it, if one did.
func connect(t *testing.T, store pki.Store, address, token string) (agent.AgentService_ConnectClient, string) {
	trust, err := credentials.NewClientTLSFromFile(store.CACert(pki.ServingCA), serverName)
	must(t, err)
	conn, err := grpc.NewClient("passthrough:///"+address, grpc.WithTransportCredentials(trust))
	must(t, err)
	t.Cleanup(func() { conn.Close() })
	stream, err := agent.NewAgentServiceClient(conn).Connect(metadata.AppendToOutgoingContext(t.Context(),
		header.AgentID, "agent", header.AuthenticationTokenContextKey, header.AuthenticationTokenContextSchemePrefix+token))
	must(t, err)
	greeting, _ := stream.Header()
	ids := greeting.Get(header.ServerID)
	if len(ids) == 0 {
		return stream, ""
	}
	// The server answers data for an unknown connection, which shows that it has begun to read.
	must(t, stream.Send(&client.Packet{Type: client.PacketType_DATA, Payload: &client.Packet_Data{Data: &client.Data{ConnectID: 1}}}))
	_, err = stream.Recv()
	must(t, err)
	return stream, ids[0]
}

func TestAMalformedPacketEndsOnlyItsStream(t *testing.T) {
	store := newStore(t)
	address, _ := startServer(t, store)
	for _, kind := range []client.PacketType{client.PacketType_DIAL_RSP, client.PacketType_DIAL_CLS, client.PacketType_DATA, client.PacketType_CLOSE_RSP} {
		stream, _ := connect(t, store, address, egress.AgentName)
		must(t, stream.Send(&client.Packet{Type: kind}))
		if _, err := stream.Recv(); status.Code(err) != codes.InvalidArgument {
			t.Errorf("an empty %s gets %v", kind, err)
		}
	}
}

func TestRelayReachesEachMasterOnceAndAuthenticates(t *testing.T) {
	store := newStore(t)
	lost, stopLost := startServer(t, store)
	second, _ := startServer(t, store)
	third, _ := startServer(t, store)
	first, _ := startServer(t, store, lost, second, third)
	stopLost()

	var reached []string
	for range 3 {
		if _, id := connect(t, store, first, "another-account"); id != "" {
			t.Fatalf("after %d streams of the agent, another account is accepted under its ID", len(reached))
		}
		_, id := connect(t, store, first, egress.AgentName)
		if id == "" || slices.Contains(reached, id) {
			t.Fatalf("after %q, the agent reaches %q", reached, id)
		}
		reached = append(reached, id)
	}
	if _, id := connect(t, store, first, egress.AgentName); id != reached[0] {
		t.Errorf("with no master left to reach, the agent gets %q, want %q", id, reached[0])
	}
}

func TestClosingTheListenerClosesItsConnections(t *testing.T) {
	socket, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	tracked := track(socket)
	silent, err := net.Dial("tcp", socket.Addr().String())
	must(t, err)
	defer silent.Close()
	accepted, err := tracked.Accept()
	must(t, errors.Join(err, tracked.Close()))
	if _, err := io.WriteString(accepted, "x"); !errors.Is(err, net.ErrClosed) {
		t.Errorf("a write gets %v", err)
	}
}
