package namespacesecurity

import (
	"fmt"
	"testing"
	"testing/synctest"
	"time"
)

func TestLabels(t *testing.T) {
	for block, want := range map[int64]string{0: "s0:c1,c0", 1: "s0:c3,c2", 2: "s0:c5,c0", 3: "s0:c6,c0", 99999: "s0:c1000,c495"} {
		if got := label(block); got != want {
			t.Errorf("block %d has the label %s, want %s", block, got, want)
		}
	}
	p := pool{blocks: maxBlocks}
	for block := range p.blocks {
		if got := p.labelledAs(label(block)); got != (span{block, block + 1}) {
			t.Fatalf("%s, the label of block %d, reads as %v", label(block), block, got)
		}
	}
}

func TestExistingRanges(t *testing.T) {
	p, err := parsePool("1000-1999/100")
	if err != nil {
		t.Fatal(err)
	}
	for text, want := range map[string]span{
		"1000/100": {0, 1}, "1100-1199": {1, 2}, "1100-1200": {1, 3}, "1199/2": {1, 3}, "1250/1": {2, 3},
		"0/1001": {0, 1}, "0/1000": {0, 0}, "1999/5000": {9, 10}, "2000/10": {10, 10}, "0-9999999999": {0, 10},
	} {
		if got, err := p.touchedBy(text); got != want || err != nil {
			t.Errorf("%s touches %v (%v), want %v", text, got, err, want)
		}
	}
	for _, text := range []string{"", "1000", "1000/0", "1100-1000", "-5/10", "a/b", "99999999999999999999/1"} {
		if _, err := p.touchedBy(text); err == nil {
			t.Errorf("%q was accepted as a range", text)
		}
	}
	for _, text := range []string{"", "1000/100", "0-99/10", "1000-1009/100", "1000-1999/0", "1-4000000000/100000", "1-2000000/10"} {
		if _, err := parsePool(text); err == nil {
			t.Errorf("%q was accepted as a pool", text)
		}
	}
}

func TestBlocksRestBeforeReuse(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := newLedger(4, time.Hour)
		expect := func(owner string, want int64, wantOK bool) {
			t.Helper()
			if block, ok := l.take(owner); block != want || ok != wantOK {
				t.Errorf("%s got block %d, %t; want %d, %t", owner, block, ok, want, wantOK)
			}
		}
		l.set("wide", span{0, 2})
		l.set("overlapping", span{1, 3})
		expect("a", 3, true)
		expect("a", 3, true)
		l.set("wide")
		time.Sleep(time.Hour - time.Second)
		expect("b", 0, false)
		time.Sleep(time.Second)
		expect("b", 0, true)
		expect("c", 0, false)
	})
}

func BenchmarkTake(b *testing.B) {
	for _, namespaces := range []int{1000, 10000} {
		b.Run(fmt.Sprint(namespaces), func(b *testing.B) {
			for b.Loop() {
				l := newLedger(maxBlocks, time.Hour)
				for i := range namespaces {
					l.take(fmt.Sprint(i))
				}
			}
			b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N*namespaces), "ns/namespace")
		})
	}
}
