package rebalancer

import (
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/master/master/internal/scheduling/gpu"
)

// moveTimeout is how long a replacement has to become ready.
const moveTimeout = 10 * time.Minute

// move is an eviction whose replacement is awaited.
type move struct {
	pod    *corev1.Pod
	target string
	began  time.Time
	// peers are the owner's pods from before the eviction.
	peers sets.Set[types.UID]
	// unanswered is set until it is known whether the eviction took effect.
	unanswered bool
	// round has counted the eviction.
	round *round
}

// replacement is the new pod among an owner's, if there is one yet.
func (m move) replacement(pods []*corev1.Pod) *corev1.Pod {
	if i := slices.IndexFunc(pods, func(pod *corev1.Pod) bool { return !m.peers.Has(pod.UID) && pod.DeletionTimestamp == nil }); i >= 0 {
		return pods[i]
	}
	return nil
}

// moves tracks the move in progress and the backoff of each owner.
type moves struct {
	underway map[types.UID]move
	// backoffs follow moves that did not help, and errorBackoffs evictions that failed.
	backoffs, errorBackoffs backoffs
}

func newMoves() moves { return moves{map[types.UID]move{}, backoffs{}, backoffs{}} }

func (m moves) begin(begun move, peers []*corev1.Pod) {
	begun.began, begun.peers = time.Now(), sets.New(begun.pod.UID)
	for _, peer := range peers {
		begun.peers.Insert(peer.UID)
	}
	m.underway[ownerOf(begun.pod)] = begun
}

// end finishes an owner's move, and returns the backoff before its next one.
func (m moves) end(owner types.UID, helped bool) time.Duration {
	delete(m.underway, owner)
	delete(m.errorBackoffs, owner)
	if helped {
		delete(m.backoffs, owner)
		return 0
	}
	return m.backoffs.extend(owner, initialBackoff, maxBackoff)
}

// sendsGPUPodTo reports whether a move may take some of a node's cards, which
// the ledger will not show until the replacement is bound.
func (m moves) sendsGPUPodTo(node string) bool {
	return slices.ContainsFunc(slices.Collect(maps.Values(m.underway)), func(underway move) bool {
		return underway.target == node && gpu.Wanted(underway.pod)
	})
}

// anticipate returns the pods as they will be once the moves in progress finish.
// This keeps a pass from counting free capacity twice, or evicting both of two
// conflicting pods.
func (m moves) anticipate(pods []*corev1.Pod) []*corev1.Pod {
	unplaced := maps.Clone(m.underway)
	var expected []*corev1.Pod
	for _, pod := range pods {
		underway, moving := m.underway[ownerOf(pod)]
		if moving && underway.pod.UID == pod.UID {
			continue
		}
		if moving && !underway.peers.Has(pod.UID) && pod.Spec.NodeName != "" {
			delete(unplaced, ownerOf(pod))
		}
		expected = append(expected, pod)
	}
	for _, underway := range unplaced {
		expected = append(expected, onNode(underway.pod, underway.target))
	}
	return expected
}
