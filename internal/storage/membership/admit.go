package membership

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/netip"
	"os"
	"slices"
	"strings"
	"time"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/master/master/internal/pki"
	"github.com/master/master/pkg/config"
)

var errUninvited = errors.New("the join file has been used, has expired, or is from before that master's last start; make another with `master member invite`")

// differences lists the cluster-wide settings on which a joining master disagrees, one per line.
type differences string

func (d differences) Error() string { return string(d) }

// Invite returns an invitation that one master can use, once.
func (m *Manager) Invite(validity time.Duration) (Invitation, error) {
	if m.Local().UnitPeerURL != "" {
		return Invitation{}, errors.New("this master has a split etcd unit, so no other master can join; fold that unit back, and run `master retire`")
	}
	ca, err := os.ReadFile(pki.Store(m.Dir.PKI()).CACert(pki.EtcdCA))
	if err != nil {
		return Invitation{}, err
	}
	expires := time.Now().Add(min(validity, MaxValidity))
	invitation := Invitation{
		APIVersion: config.APIVersion, Kind: invitationKind,
		Server: m.Local().ServerURL, CAData: ca, Token: rand.Text(), Expires: expires.UTC().Truncate(time.Second),
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.invitations == nil {
		m.invitations = map[string]time.Time{}
	}
	maps.DeleteFunc(m.invitations, func(_ string, expires time.Time) bool { return time.Now().After(expires) })
	m.invitations[invitation.ID()] = expires
	return invitation, nil
}

func (m *Manager) isInvited(id string) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	return time.Now().Before(m.invitations[id])
}

// ServeHTTP handles a join request. It does not read the body unless the request has a
// valid invitation.
func (m *Manager) ServeHTTP(w http.ResponseWriter, request *http.Request) {
	id := tokenID(strings.TrimPrefix(request.Header.Get("Authorization"), "Bearer "))
	if request.Method != http.MethodPost || request.URL.Path != joinPath || !m.isInvited(id) {
		// Close the connection of an unauthenticated client, as the API server does.
		w.Header().Set("Connection", "close")
		http.Error(w, errUninvited.Error(), http.StatusUnauthorized)
		return
	}
	var joiner JoinRequest
	if err := json.NewDecoder(http.MaxBytesReader(w, request.Body, maxMessage)).Decode(&joiner); err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	answer, err := m.admit(request.Context(), id, joiner)
	switch {
	case err == nil:
		m.Log.Info("Gave the cluster's keys to a joining master", "member", answer.Name, "from", request.RemoteAddr)
		_ = json.NewEncoder(w).Encode(answer) // if the client has gone, Reconcile removes its learner
	case errors.As(err, new(retryable)):
		http.Error(w, err.Error(), http.StatusServiceUnavailable)
	case errors.As(err, new(differences)):
		http.Error(w, err.Error(), http.StatusConflict)
	default:
		http.Error(w, err.Error(), http.StatusForbidden)
	}
}

// admit adds the joining master as a learner. The invitation is consumed only on success.
func (m *Manager) admit(ctx context.Context, invitation string, joiner JoinRequest) (JoinResponse, error) {
	if err := checkJoinRequest(m.Local(), joiner); err != nil {
		return JoinResponse{}, err
	}
	m.changing.Lock()
	defer m.changing.Unlock()
	if !m.isInvited(invitation) {
		return JoinResponse{}, errUninvited
	}
	store := pki.Store(m.Dir.PKI())
	if err := store.CheckRoots(); err != nil {
		return JoinResponse{}, err
	}
	if err := m.openPeerPort(ctx); err != nil {
		return JoinResponse{}, err
	}
	answer, err := m.addLearner(ctx, joiner)
	if err != nil {
		return JoinResponse{}, err
	}
	// The keys are read last, because a rotation waits only for masters that are members.
	if answer.Roots, err = store.ReadRoots(); err != nil {
		return JoinResponse{}, err
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	delete(m.invitations, invitation)
	return answer, nil
}

func checkJoinRequest(local Local, joiner JoinRequest) error {
	theirs, err := netip.ParseAddrPort(strings.TrimPrefix(joiner.PeerURL, "https://"))
	if err != nil || joiner.PeerURL != "https://"+theirs.String() || len(validation.IsDNS1123Subdomain(joiner.Name)) > 0 {
		return errors.New("its name or address is malformed")
	}
	var lines []string
	if ours := netip.MustParseAddrPort(strings.TrimPrefix(local.PeerURL, "https://")); ours == theirs {
		lines = append(lines, fmt.Sprintf("both masters would listen at %s; set --peer-port or --advertise-address", ours))
	} else if ours.Addr().IsLoopback() != theirs.Addr().IsLoopback() {
		lines = append(lines, fmt.Sprintf("this master is at %s and the cluster at %s, which cannot reach each other; set --bind-address", theirs.Addr(), ours.Addr()))
	}
	settings := local.Settings()
	for _, name := range slices.Sorted(maps.Keys(settings)) {
		if value, shared := joiner.Settings[name]; shared && value != settings[name] {
			lines = append(lines, fmt.Sprintf("%s is %s here and %s in the cluster", name, cmp.Or(value, "not set"), cmp.Or(settings[name], "not set")))
		}
	}
	if len(lines) > 0 {
		return differences(strings.Join(lines, "\n"))
	}
	return nil
}

// openPeerPort restarts a single-member etcd so that other members can join. If
// none does, Reconcile closes the port again.
func (m *Manager) openPeerPort(ctx context.Context) error {
	metadata, err := m.Dir.ReadMetadata()
	if err != nil || metadata.Membership.Clustered {
		return err
	}
	if err := m.BeforeOpeningPeerPort(ctx); err != nil {
		return err
	}
	m.Log.Info("Opening etcd to other masters", "peerURL", m.Local().PeerURL)
	if err := m.setClustered(ctx, true); err != nil {
		return errors.Join(err, m.setClustered(context.WithoutCancel(ctx), false))
	}
	return nil
}

func (m *Manager) addLearner(ctx context.Context, joiner JoinRequest) (JoinResponse, error) {
	cluster, err := Connect(m.Dir)
	if err != nil {
		return JoinResponse{}, err
	}
	defer cluster.Close()
	members, err := cluster.members(ctx)
	if err != nil {
		return JoinResponse{}, retryable{err}
	}
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	for _, member := range members {
		switch sameAddress := member.PeerURL == joiner.PeerURL; {
		case member.Self:
			err = m.publishAddress(ctx, cluster, member)
		case sameAddress && member.Learner && !member.Reachable:
			_, err = cluster.client.MemberRemove(ctx, member.id) // left by an earlier try of the same master
		case sameAddress:
			return JoinResponse{}, fmt.Errorf("the member %s has the address %s; if this replaces it, first run `master member remove %[1]s`", member, member.PeerURL)
		case member.Learner:
			return JoinResponse{}, retryable{errors.New("another master is joining")}
		}
		if err != nil {
			return JoinResponse{}, retryable{err}
		}
	}
	added, err := cluster.client.MemberAddAsLearner(ctx, []string{joiner.PeerURL})
	if errors.Is(err, rpctypes.ErrUnhealthy) {
		return JoinResponse{}, retryable{errors.New("etcd adds a member only once enough of the others have been connected for 5 s; remove any that is gone")}
	} else if err != nil {
		return JoinResponse{}, retryable{err}
	}
	name := freeName(joiner.Name, members)
	var initial []string
	for _, member := range added.Members {
		initial = append(initial, cmp.Or(member.Name, name)+"="+cmp.Or(member.PeerURLs...))
	}
	return JoinResponse{Name: name, InitialCluster: strings.Join(initial, ",")}, nil
}

// freeName returns a member name that is not in use, since several hosts may have the
// same hostname.
func freeName(preferred string, members Members) string {
	name := preferred
	for n := 2; slices.ContainsFunc(members, func(m Member) bool { return m.Name == name }); n++ {
		name = fmt.Sprintf("%s-%d", preferred, n)
	}
	return name
}
