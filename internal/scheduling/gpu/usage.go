package gpu

import "github.com/master/master/internal/scheduling/gpu/hami"

// load is what is taken of one card.
type load struct{ slots, memoryMiB, cores int64 }

func (l load) plus(other load) load {
	return load{l.slots + other.slots, l.memoryMiB + other.memoryMiB, l.cores + other.cores}
}

func (l load) minus(other load) load {
	return load{l.slots - other.slots, l.memoryMiB - other.memoryMiB, l.cores - other.cores}
}

func (l load) within(limit load) bool {
	return l.slots <= limit.slots && l.memoryMiB <= limit.memoryMiB && l.cores <= limit.cores
}

// fractionOf is the mean of the three used fractions.
func (l load) fractionOf(whole load) float64 {
	part := func(used, size int64) float64 { return float64(used) / float64(max(size, 1)) }
	return (part(l.slots, whole.slots) + part(l.memoryMiB, whole.memoryMiB) + part(l.cores, whole.cores)) / 3
}

func capacity(card hami.Card) load {
	return load{int64(card.Slots), int64(card.MemoryMiB), int64(card.Cores)}
}

// usage is the load on each card, by its ID.
type usage map[string]load

func (u usage) take(shares []hami.Share) {
	for _, share := range shares {
		u[share.CardID] = u[share.CardID].plus(load{1, int64(share.MemoryMiB), int64(share.Cores)})
	}
}

func (u usage) add(other usage) {
	for id, l := range other {
		u[id] = u[id].plus(l)
	}
}

func (u usage) total() (sum load) {
	for _, l := range u {
		sum = sum.plus(l)
	}
	return sum
}

// usageOf returns a pod's peak usage: that of its long-running containers, or of
// one init container and the sidecars that start before it.
func usageOf(allocation hami.Allocation, needs []need) usage {
	// If the allocation does not match the containers one to one, all of its shares are added up.
	aligned := len(allocation) == len(needs)
	lasting, peak := usage{}, usage{}
	for i, shares := range allocation {
		now := lasting
		if aligned && needs[i].brief {
			now = usage{}
			now.add(lasting)
		}
		now.take(shares)
		for id, l := range now {
			peak[id] = load{max(peak[id].slots, l.slots), max(peak[id].memoryMiB, l.memoryMiB), max(peak[id].cores, l.cores)}
		}
	}
	return peak
}
