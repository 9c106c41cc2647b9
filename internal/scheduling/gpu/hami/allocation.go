package hami

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/validation"
)

// Share is a container's part of one card.
type Share struct {
	CardID           string
	MemoryMiB, Cores int32
}

// Allocation is the shares of each container of a pod, init containers first.
type Allocation [][]Share

// ParseAllocation reads Allocated.
func ParseAllocation(text string) (Allocation, error) {
	var allocation Allocation
	for container := range strings.SplitSeq(strings.TrimSuffix(text, ";"), ";") {
		var shares []Share
		for _, record := range records(container) {
			fields := strings.Split(record, ",")
			if len(fields) < 4 {
				return nil, fmt.Errorf("%q is not UUID,TYPE,MiB,cores", record)
			}
			share := Share{CardID: fields[0]}
			if err := errors.Join(parseSize(fields[2], &share.MemoryMiB), parseSize(fields[3], &share.Cores)); err != nil {
				return nil, err
			}
			shares = append(shares, share)
		}
		allocation = append(allocation, shares)
	}
	return allocation, nil
}

func (a Allocation) String() string {
	var text strings.Builder
	for _, shares := range a {
		for _, share := range shares {
			fmt.Fprintf(&text, "%s,NVIDIA,%d,%d:", share.CardID, share.MemoryMiB, share.Cores)
		}
		text.WriteString(";")
	}
	return text.String()
}

// Annotations are what a pod must carry when it reaches its node.
func (a Allocation) Annotations(node string, now time.Time) map[string]string {
	seconds := strconv.FormatInt(now.Unix(), 10)
	return map[string]string{
		AssignedNode: node, AssignedTime: seconds, BindTime: seconds, BindPhase: PhaseAllocating,
		Allocated: a.String(), ToAllocate: a.String(),
	}
}

// Labels are those of a pod on a node. There are none if the node's name is too long for a label.
func Labels(node string) map[string]string {
	if len(validation.IsValidLabelValue(node)) > 0 {
		return nil
	}
	return map[string]string{AssignedNode: node}
}
