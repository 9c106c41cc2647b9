package membership

import (
	"slices"
	"strings"
	"testing"

	"github.com/master/master/internal/storage/datadir"
)

func up(name string) Member   { return Member{ID: "id-" + name, Name: name, Reachable: true} }
func down(name string) Member { return Member{ID: "id-" + name, Name: name} }

func learner(member Member) Member {
	member.Learner = true
	return member
}

func TestQuorum(t *testing.T) {
	for _, c := range []struct {
		name              string
		members           Members
		voters, reachable int
		quorum            bool
	}{
		{"no members", nil, 0, 0, false},
		{"one of one", Members{up("a")}, 1, 1, true},
		{"one of two", Members{up("a"), down("b")}, 2, 1, false},
		{"two of two", Members{up("a"), up("b")}, 2, 2, true},
		{"one of three", Members{up("a"), down("b"), down("c")}, 3, 1, false},
		{"two of three", Members{up("a"), up("b"), down("c")}, 3, 2, true},
		{"two of four", Members{up("a"), up("b"), down("c"), down("d")}, 4, 2, false},
		{"three of five", Members{up("a"), up("b"), up("c"), down("d"), down("e")}, 5, 3, true},
		{"a reachable learner does not make a quorum", Members{up("a"), down("b"), learner(up("c"))}, 2, 1, false},
		{"an unreachable learner does not break a quorum", Members{up("a"), learner(down("b"))}, 1, 1, true},
	} {
		t.Run(c.name, func(t *testing.T) {
			if voters, reachable := c.members.Votes(); voters != c.voters || reachable != c.reachable {
				t.Errorf("%d of %d voters are reachable, want %d of %d", reachable, voters, c.reachable, c.voters)
			}
			if got := c.members.haveQuorum(); got != c.quorum {
				t.Errorf("haveQuorum() = %t, want %t", got, c.quorum)
			}
		})
	}
}

func TestAllowedRemovals(t *testing.T) {
	unnamed := Member{ID: "8e9e", Learner: true}
	for _, c := range []struct {
		name      string
		remove    string
		leaving   Member
		remaining Members
	}{
		{"one of three healthy members", "a", up("a"), Members{up("b"), up("c")}},
		{"by ID", "id-a", up("a"), Members{up("b"), up("c")}},
		{"the unreachable one of three", "a", down("a"), Members{up("b"), up("c")}},
		{"one of two healthy members", "a", up("a"), Members{up("b")}},
		{"a healthy one of four, with one unreachable", "a", up("a"), Members{up("b"), up("c"), down("d")}},
		{"a learner that has no name yet", "8e9e", unnamed, Members{up("b")}},
	} {
		t.Run(c.name, func(t *testing.T) {
			members := slices.Insert(slices.Clone(c.remaining), 1, c.leaving)
			leaving, remaining, err := members.planRemoval(c.remove)
			if err != nil || leaving != c.leaving || !slices.Equal(remaining, c.remaining) {
				t.Errorf("%v leaves and %v remain (error %v), want %v and %v", leaving, remaining, err, c.leaving, c.remaining)
			}
		})
	}
}

func TestRefusedRemovals(t *testing.T) {
	for _, c := range []struct {
		name         string
		members      Members
		remove, want string
	}{
		{"an unknown name", Members{up("a"), up("b")}, "z", `there is no member "z"`},
		{"an empty name beside an unnamed learner", Members{up("a"), {ID: "8e9e", Learner: true}}, "", `there is no member ""`},
		{"the only member", Members{up("a")}, "a", "a is the only master"},
		{"the only voter", Members{up("a"), learner(up("b"))}, "a", "a is the only master"},
		{"the unreachable one of two", Members{up("a"), down("b")}, "b", "master member recover"},
		{"an unreachable one of three, with two unreachable", Members{up("a"), down("b"), down("c")}, "c", "master member recover"},
		{"a healthy one of three, with one unreachable", Members{up("a"), up("b"), down("c")}, "b", "would break the quorum: 1 of the 2 others"},
		{"a learner does not replace the voter", Members{up("a"), up("b"), down("c"), learner(up("d"))}, "b", "would break the quorum: 1 of the 2 others"},
	} {
		t.Run(c.name, func(t *testing.T) {
			if _, _, err := c.members.planRemoval(c.remove); err == nil || !strings.Contains(err.Error(), c.want) {
				t.Errorf("the error is %v, want %q", err, c.want)
			}
		})
	}
}

func TestCanRegainQuorum(t *testing.T) {
	for _, c := range []struct {
		name         string
		peers, alive int
		want         bool
	}{
		{"a single member", 0, 0, false},
		{"two members, the other lost", 1, 0, false},
		{"two members, the other alive", 1, 1, true},
		{"three members, both others lost", 2, 0, false},
		{"three members, one other alive", 2, 1, true},
		{"four members, one other alive", 3, 1, false},
		{"four members, two others alive", 3, 2, true},
		{"five members, one other alive", 4, 1, false},
		{"five members, two others alive", 4, 2, true},
	} {
		t.Run(c.name, func(t *testing.T) {
			if got := canRegainQuorum(c.peers, c.alive); got != c.want {
				t.Errorf("canRegainQuorum(%d, %d) = %t, want %t", c.peers, c.alive, got, c.want)
			}
		})
	}
}

func TestAnUnfinishedJoinCannotBeRecovered(t *testing.T) {
	err := CheckLost(t.Context(), datadir.Dir(t.TempDir()), datadir.Membership{InitialCluster: "a=https://127.0.0.1:2380"})
	if err == nil || !strings.Contains(err.Error(), "never finished joining") {
		t.Errorf("the error is %v, want a refusal of the unfinished join", err)
	}
}
