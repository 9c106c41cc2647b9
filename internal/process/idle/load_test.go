package idle

import (
	"slices"
	"testing"
)

func TestCollectorFollowsTheLoad(t *testing.T) {
	const mib = 1 << 20
	for _, c := range []struct {
		name    string
		liveMiB int64
		// samplesMiB are the allocations, and want is GOGC after each.
		samplesMiB []int64
		want       []int
	}{
		{"a start and a small rollout", 100, []int64{400, 30, 150, 2, 2, 2, 20}, []int{40, 40, 40, 40, 40, 20, 40}},
		{"steady moderate work", 100, slices.Repeat([]int64{30}, 100), slices.Concat(slices.Repeat([]int{40}, 14), slices.Repeat([]int{100}, 86))},
		{"a surge with a pause", 160, []int64{400, 400, 400, 0, 400, 0, 0, 0}, []int{40, 200, 200, 200, 200, 200, 200, 20}},
		{"a surge that ebbs in a large cluster", 2000, []int64{5000, 16, 16, 16, 16, 16, 16, 16}, []int{100, 100, 100, 100, 100, 100, 100, 40}},
	} {
		var recent load
		var got []int
		for _, allocated := range c.samplesMiB {
			recent = recent.after(allocated * mib)
			got = append(got, gcPercent(recent, c.liveMiB*mib))
		}
		if !slices.Equal(got, c.want) {
			t.Errorf("%s: GOGC is %v, and not %v", c.name, got, c.want)
		}
	}
}
