package tunnel

import (
	"cmp"
	"sync"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"sigs.k8s.io/apiserver-network-proxy/konnectivity-client/proto/client"
	"sigs.k8s.io/apiserver-network-proxy/proto/agent"
	"sigs.k8s.io/apiserver-network-proxy/proto/header"
)

// Connect serves an agent's stream. Upstream authenticates the agent, here or on the master
// to which the stream is relayed.
func (s *server) Connect(stream agent.AgentService_ConnectServer) error {
	id := cmp.Or(metadata.ValueFromIncomingContext(stream.Context(), header.AgentID)...)
	if s.agents.has(id) {
		if isRelayed(stream.Context()) {
			return status.Error(codes.AlreadyExists, "the agent is already connected to this master")
		}
		if relayed, err := s.relay.offer(stream); relayed {
			return err
		}
	}
	watched := &agentStream{AgentService_ConnectServer: stream, id: id, agents: s.agents}
	defer watched.end()
	return s.proxy.Connect(watched)
}

// agentStream counts an agent as connected for as long as upstream reads from it. Upstream
// begins to read once it has authenticated the agent and can dial through it.
type agentStream struct {
	agent.AgentService_ConnectServer
	id     string
	agents *agents

	begun, ended sync.Once
	counted      bool
}

func (s *agentStream) Recv() (*client.Packet, error) {
	s.begun.Do(func() {
		s.counted = true
		s.agents.add(s.id)
	})
	packet, err := s.AgentService_ConnectServer.Recv()
	if err == nil && lacksPayload(packet) {
		packet, err = nil, status.Errorf(codes.InvalidArgument, "a %s packet lacks its payload", packet.GetType())
	}
	if err != nil {
		// The route changes before upstream forgets the agent, so no dial falls in between.
		s.end()
	}
	return packet, err
}

func (s *agentStream) end() {
	s.begun.Do(func() {}) // A read that begins after this must not count the agent.
	s.ended.Do(func() {
		if s.counted {
			s.agents.remove(s.id)
		}
	})
}

// lacksPayload reports whether upstream would panic on a packet. It would do so in a
// goroutine of its own, which ends the process.
func lacksPayload(packet *client.Packet) bool {
	switch packet.GetType() {
	case client.PacketType_DIAL_RSP:
		return packet.GetDialResponse() == nil
	case client.PacketType_DIAL_CLS:
		return packet.GetCloseDial() == nil
	case client.PacketType_DATA:
		return packet.GetData() == nil
	case client.PacketType_CLOSE_RSP:
		return packet.GetCloseResponse() == nil
	default:
		return false
	}
}
