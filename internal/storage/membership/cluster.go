package membership

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"sync"
	"time"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/master/master/internal/files/suggest"
	"github.com/master/master/internal/pki"
	"github.com/master/master/internal/storage/datadir"
	"github.com/master/master/internal/storage/datastore"
)

const (
	probeTimeout   = 3 * time.Second
	requestTimeout = 10 * time.Second
	// etcd changes no membership until its members have been connected for 5 s.
	settleTimeout = 20 * time.Second
)

// Member is one master of a cluster.
type Member struct {
	// ID is the etcd member ID, in hexadecimal.
	ID string `json:"id"`
	// Name is empty until a joining member has started.
	Name string `json:"name"`
	// PeerURL is empty for a single master.
	PeerURL   string `json:"peerURL"`
	Learner   bool   `json:"learner"`
	Reachable bool   `json:"reachable"`
	Self      bool   `json:"self"`

	id uint64
}

func (m Member) String() string { return cmp.Or(m.Name, m.ID) }

// Members are the masters of a cluster.
type Members []Member

// Votes counts the members that vote, and those of them that answer.
func (members Members) Votes() (voters, reachable int) {
	for _, member := range members {
		if !member.Learner {
			voters++
			if member.Reachable {
				reachable++
			}
		}
	}
	return voters, reachable
}

func (members Members) haveQuorum() bool {
	voters, reachable := members.Votes()
	return reachable > voters/2
}

var errNoQuorum = errors.New("a majority of the masters is unreachable, so the cluster serves nothing; " +
	"start them again, or if they are lost for good, stop this one and run `master member recover`")

// Cluster is the cluster as a directory's running master sees it.
type Cluster struct {
	dir    datadir.Dir
	client *clientv3.Client
}

// Connect returns a client of the directory's etcd without waiting for a connection. The
// caller must close it.
func Connect(dir datadir.Dir) (*Cluster, error) {
	client, err := datastore.Dial(dir)
	if err != nil {
		return nil, err
	}
	return &Cluster{dir, client}, nil
}

// Close closes the connection.
func (c *Cluster) Close() { _ = c.client.Close() }

// Members lists the members and probes whether each is reachable. It works without a quorum.
func (c *Cluster) Members(ctx context.Context) (Members, error) {
	return c.members(ctx, clientv3.WithSerializable())
}

func (c *Cluster) members(ctx context.Context, options ...clientv3.OpOption) (Members, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	list, err := c.client.MemberList(ctx, options...)
	if err != nil {
		return nil, fmt.Errorf("etcd does not answer (%w); see `master status`", err)
	}
	members := make(Members, len(list.Members))
	var probes sync.WaitGroup
	for i, listed := range list.Members {
		self := listed.ID == list.Header.MemberId
		members[i] = Member{
			ID: strconv.FormatUint(listed.ID, 16), id: listed.ID, Name: listed.Name,
			Learner: listed.IsLearner, Self: self, Reachable: self,
		}
		if len(list.Members) > 1 {
			members[i].PeerURL = cmp.Or(listed.PeerURLs...)
		}
		if !self {
			probes.Go(func() { members[i].Reachable = answers(ctx, c.dir, members[i].PeerURL) })
		}
	}
	probes.Wait()
	slices.SortFunc(members, func(a, b Member) int { return cmp.Compare(a.String(), b.String()) })
	return members, nil
}

// answers reports whether an etcd with this cluster's keys serves at peerURL.
func answers(ctx context.Context, dir datadir.Dir, peerURL string) bool {
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	tlsConfig, err := PeerTLS(pki.Store(dir.PKI())).ClientConfig()
	if err != nil {
		return false
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, peerURL+"/version", nil)
	if err != nil {
		return false
	}
	response, err := (&http.Transport{TLSClientConfig: tlsConfig, TLSHandshakeTimeout: probeTimeout, DisableKeepAlives: true}).RoundTrip(request)
	if err != nil {
		return false
	}
	defer response.Body.Close()
	return response.StatusCode == http.StatusOK
}

// Remove removes the member with the given name or ID, unless that would break the
// quorum. It returns the remaining members.
func (c *Cluster) Remove(ctx context.Context, nameOrID string) (remaining Members, err error) {
	members, err := c.Members(ctx)
	if err != nil {
		return nil, err
	}
	leaving, remaining, err := members.planRemoval(nameOrID)
	if err != nil {
		return nil, err
	}
	_ = wait.PollUntilContextTimeout(ctx, retryInterval/4, settleTimeout, true, func(ctx context.Context) (bool, error) {
		_, err = c.client.MemberRemove(ctx, leaving.id)
		return !errors.Is(err, rpctypes.ErrUnhealthy), nil
	})
	if err != nil {
		return nil, fmt.Errorf("removing %s: %w", leaving, err)
	}
	return remaining, nil
}

// planRemoval finds the member with a name or an ID, and refuses its removal if
// the cluster has no quorum before or after it.
func (members Members) planRemoval(nameOrID string) (leaving Member, remaining Members, err error) {
	i := slices.IndexFunc(members, func(m Member) bool { return m.String() == nameOrID || m.ID == nameOrID })
	if i < 0 {
		var names []string
		for _, member := range members {
			names = append(names, member.String())
		}
		return Member{}, nil, fmt.Errorf("there is no member %q%s", nameOrID, suggest.Among(nameOrID, names))
	}
	leaving, remaining = members[i], slices.Delete(slices.Clone(members), i, i+1)
	switch voters, reachable := remaining.Votes(); {
	case voters == 0:
		return Member{}, nil, fmt.Errorf("%s is the only master, and cannot be removed", leaving)
	case !members.haveQuorum():
		return Member{}, nil, errNoQuorum
	case !remaining.haveQuorum():
		return Member{}, nil, fmt.Errorf("removing %s would break the quorum: %d of the %d others can be reached; first start or remove those that cannot", leaving, reachable, voters)
	}
	return leaving, remaining, nil
}

// CheckLost fails if the cluster of a stopped master may still have a quorum, in which
// case the master must not be recovered.
func CheckLost(ctx context.Context, dir datadir.Dir, recorded datadir.Membership) error {
	if recorded.InitialCluster != "" {
		return errors.New("this master never finished joining, so it lacks some of the data; recover another")
	}
	// With a missing or expired certificate, every peer would seem to be gone.
	if _, err := pki.Store(dir.PKI()).Ensure(PeerLeaf()); err != nil {
		return err
	}
	peers := recorded.Peers
	alive := slices.DeleteFunc(slices.Clone(peers), func(peerURL string) bool { return !answers(ctx, dir, peerURL) })
	if canRegainQuorum(len(peers), len(alive)) {
		return fmt.Errorf("the master at %s still answers, so the quorum is not lost; "+
			"start this one again and use `master member remove`, or stop the others for good", alive[0])
	}
	return nil
}

// canRegainQuorum reports whether a stopped member, once started, would form a
// majority with those of its voting peers that are alive. At least one must be alive.
func canRegainQuorum(peers, alive int) bool {
	return alive > 0 && alive+1 > (peers+1)/2
}
