package namespacesecurity

import (
	"errors"
	"fmt"
	"math"
	"regexp"
	"strconv"
)

const (
	// maxBlocks is about as many labels as SELinux's 1,024 categories give.
	maxBlocks = 100_000
	// labelsPerBlock is the distance between the labels of neighbouring blocks.
	labelsPerBlock = 5
)

var (
	poolFormat  = regexp.MustCompile(`^(\d{1,10})-(\d{1,10})/(\d{1,10})$`)
	rangeFormat = regexp.MustCompile(`^\s*(\d{1,10})([/-])(\d{1,10})\s*$`)
	labelFormat = regexp.MustCompile(`^s0:c(\d{1,4}),c(\d{1,4})$`)
)

// pool is the UIDs that can be handed out, in numbered blocks.
type pool struct{ first, blockSize, blocks int64 }

// span is the blocks from one number up to, and not including, another.
type span struct{ from, to int64 }

func parsePool(text string) (pool, error) {
	match := poolFormat.FindStringSubmatch(text)
	if match == nil {
		return pool{}, fmt.Errorf("want FIRST-LAST/SIZE, such as 1000000000-1999999999/10000, not %q", text)
	}
	first, last, size := number(match[1]), number(match[2]), number(match[3])
	if first < 1 || last > math.MaxInt32 || size < 1 || last-first+1 < size {
		return pool{}, fmt.Errorf("%s must lie within 1-%d and hold at least one block", text, math.MaxInt32)
	}
	p := pool{first, size, (last - first + 1) / size}
	if p.blocks > maxBlocks {
		return pool{}, fmt.Errorf("%s has %d blocks, and there are SELinux labels for %d; narrow it or enlarge the blocks", text, p.blocks, maxBlocks)
	}
	return p, nil
}

// number reads digits that a pattern has checked.
func number(digits string) int64 {
	value, _ := strconv.ParseInt(digits, 10, 64)
	return value
}

func (p pool) start(block int64) int64 { return p.first + block*p.blockSize }

func (p pool) uidRange(block int64) string { return fmt.Sprintf("%d/%d", p.start(block), p.blockSize) }

// below returns the blocks that hold any UID less than uid.
func (p pool) below(uid int64) span {
	return span{0, min(p.blocks, max(0, uid-p.first+p.blockSize-1)/p.blockSize)}
}

// touchedBy returns the blocks that share a UID with a range of any size or
// alignment, written START/SIZE or START-END.
func (p pool) touchedBy(uidRange string) (span, error) {
	malformed := errors.New("want START/SIZE or START-END, with at least one UID")
	match := rangeFormat.FindStringSubmatch(uidRange)
	if match == nil {
		return span{}, malformed
	}
	start, end := number(match[1]), number(match[3])+1
	if match[2] == "/" {
		end += start - 1
	}
	if end <= start {
		return span{}, malformed
	}
	return span{min(p.blocks, max(0, start-p.first)/p.blockSize), p.below(end).to}, nil
}

// label is a block's SELinux label: its rank among all pairs of categories,
// counted as c1,c0 and c2,c0 and c2,c1 and so on.
func label(block int64) string {
	rank := block * labelsPerBlock
	high := int64((1 + math.Sqrt(float64(1+8*rank))) / 2)
	return fmt.Sprintf("s0:c%d,c%d", high, rank-high*(high-1)/2)
}

// labelledAs returns the block that would be given this label, if there is one.
func (p pool) labelledAs(text string) span {
	match := labelFormat.FindStringSubmatch(text)
	if match == nil {
		return span{}
	}
	high, low := max(number(match[1]), number(match[2])), min(number(match[1]), number(match[2]))
	rank := high*(high-1)/2 + low
	if block := rank / labelsPerBlock; high != low && rank%labelsPerBlock == 0 && block < p.blocks {
		return span{block, block + 1}
	}
	return span{}
}
