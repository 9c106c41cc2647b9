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

// differences are cluster-wide settings on which a newcomer disagrees, one a line.
type differences string

func (d differences) Error() string { return string(d) }

// Invite returns an invitation that one master can use, once.
func (k *Keeper) Invite(validity time.Duration) (Invitation, error) {
	ca, err := os.ReadFile(pki.Store(k.Dir.PKI()).CACert(pki.EtcdCA))
	if err != nil {
		return Invitation{}, err
	}
	expires := time.Now().Add(min(validity, MaxValidity))
	invitation := Invitation{
		APIVersion: config.APIVersion, Kind: invitationKind,
		Server: k.Local().ServerURL, CAData: ca, Token: rand.Text(), Expires: expires.UTC().Truncate(time.Second),
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.invitations == nil {
		k.invitations = map[string]time.Time{}
	}
	maps.DeleteFunc(k.invitations, func(_ string, expires time.Time) bool { return time.Now().After(expires) })
	k.invitations[invitation.ID()] = expires
	return invitation, nil
}

func (k *Keeper) isInvited(id string) bool {
	k.mu.Lock()
	defer k.mu.Unlock()
	return time.Now().Before(k.invitations[id])
}

// ServeHTTP answers a newcomer. It reads nothing from one that has no invitation.
func (k *Keeper) ServeHTTP(w http.ResponseWriter, request *http.Request) {
	id := tokenID(strings.TrimPrefix(request.Header.Get("Authorization"), "Bearer "))
	if request.Method != http.MethodPost || request.URL.Path != joinPath || !k.isInvited(id) {
		// A stranger keeps no connection, as with the API server's own refusals.
		w.Header().Set("Connection", "close")
		http.Error(w, errUninvited.Error(), http.StatusUnauthorized)
		return
	}
	var application Application
	if err := json.NewDecoder(http.MaxBytesReader(w, request.Body, maxMessage)).Decode(&application); err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	admission, err := k.admit(request.Context(), id, application)
	switch {
	case err == nil:
		k.Log.Info("Gave the cluster's keys to a joining master", "member", admission.Name, "from", request.RemoteAddr)
		_ = json.NewEncoder(w).Encode(admission) // if the newcomer has gone, its place expires
	case errors.As(err, new(notYet)):
		http.Error(w, err.Error(), http.StatusServiceUnavailable)
	case errors.As(err, new(differences)):
		http.Error(w, err.Error(), http.StatusConflict)
	default:
		http.Error(w, err.Error(), http.StatusForbidden)
	}
}

// admit uses the invitation up only if it succeeds.
func (k *Keeper) admit(ctx context.Context, invitation string, application Application) (Admission, error) {
	if err := checkApplication(k.Local(), application); err != nil {
		return Admission{}, err
	}
	k.changing.Lock()
	defer k.changing.Unlock()
	if !k.isInvited(invitation) {
		return Admission{}, errUninvited
	}
	roots, err := pki.Store(k.Dir.PKI()).ReadRoots()
	if err != nil {
		return Admission{}, err
	}
	if err := k.grow(ctx); err != nil {
		return Admission{}, err
	}
	admission, err := k.addLearner(ctx, application)
	if err != nil {
		return Admission{}, err
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	delete(k.invitations, invitation)
	admission.Roots = roots
	return admission, nil
}

func checkApplication(local Local, application Application) error {
	theirs, err := netip.ParseAddrPort(strings.TrimPrefix(application.PeerURL, "https://"))
	if err != nil || application.PeerURL != "https://"+theirs.String() || len(validation.IsDNS1123Subdomain(application.Name)) > 0 {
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
		if value, shared := application.Settings[name]; shared && value != settings[name] {
			lines = append(lines, fmt.Sprintf("%s is %s here and %s in the cluster", name, cmp.Or(value, "not set"), cmp.Or(settings[name], "not set")))
		}
	}
	if len(lines) > 0 {
		return differences(strings.Join(lines, "\n"))
	}
	return nil
}

// grow readies a single master for company. If none comes, Tend undoes it.
func (k *Keeper) grow(ctx context.Context) error {
	metadata, err := k.Dir.ReadMetadata()
	if err != nil || metadata.Membership.Clustered {
		return err
	}
	if err := k.BeforeGrowing(ctx); err != nil {
		return err
	}
	k.Log.Info("Opening etcd to other masters", "peerURL", k.Local().PeerURL)
	if err := k.setClustered(ctx, true); err != nil {
		return errors.Join(err, k.setClustered(context.WithoutCancel(ctx), false))
	}
	return nil
}

func (k *Keeper) addLearner(ctx context.Context, application Application) (Admission, error) {
	cluster, err := Connect(k.Dir)
	if err != nil {
		return Admission{}, err
	}
	defer cluster.Close()
	members, err := cluster.members(ctx)
	if err != nil {
		return Admission{}, notYet{err}
	}
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	for _, member := range members {
		switch sameAddress := member.PeerURL == application.PeerURL; {
		case member.Self:
			err = k.publishAddress(ctx, cluster, member)
		case sameAddress && member.Learner && !member.Reachable:
			_, err = cluster.client.MemberRemove(ctx, member.id) // its own earlier try
		case sameAddress:
			return Admission{}, fmt.Errorf("the member %s has the address %s; if this replaces it, first run `master member remove %[1]s`", member, member.PeerURL)
		case member.Learner:
			return Admission{}, notYet{errors.New("another master is joining")}
		}
		if err != nil {
			return Admission{}, notYet{err}
		}
	}
	added, err := cluster.client.MemberAddAsLearner(ctx, []string{application.PeerURL})
	if errors.Is(err, rpctypes.ErrUnhealthy) {
		return Admission{}, notYet{errors.New("etcd adds a member only once enough of the others have been connected for 5 s; remove any that is gone")}
	} else if err != nil {
		return Admission{}, notYet{err}
	}
	name := freeName(application.Name, members)
	var initial []string
	for _, member := range added.Members {
		initial = append(initial, cmp.Or(member.Name, name)+"="+cmp.Or(member.PeerURLs...))
	}
	return Admission{Name: name, InitialCluster: strings.Join(initial, ",")}, nil
}

// freeName tells apart masters whose hosts have one name.
func freeName(wish string, members Members) string {
	name := wish
	for n := 2; slices.ContainsFunc(members, func(m Member) bool { return m.Name == name }); n++ {
		name = fmt.Sprintf("%s-%d", wish, n)
	}
	return name
}
