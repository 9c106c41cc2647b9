package hami

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// Card is one GPU, as a node registers it.
type Card struct {
	ID    string `json:"id"`
	Index int    `json:"index,omitempty"`
	// Slots is how many containers may share it.
	Slots     int32  `json:"count,omitempty"`
	MemoryMiB int32  `json:"devmem,omitempty"`
	Cores     int32  `json:"devcore,omitempty"`
	Type      string `json:"type,omitempty"`
	NUMA      int    `json:"numa,omitempty"`
	Mode      string `json:"mode,omitempty"`
	Healthy   bool   `json:"health,omitempty"`
	// Cordoned comes from NodeCordon, and not from the registration.
	Cordoned bool `json:"-"`
}

// The values of Card.Mode that need telling apart. An empty mode means ModeCore.
const (
	ModeCore = "hami-core"
	ModeMIG  = "mig"
	// ModeRemote is a card that its node serves over the network, and not to its own pods.
	ModeRemote = "remote"
)

// ParseCards reads NodeCards, as JSON or in the older form.
func ParseCards(text string) (cards []Card, err error) {
	if text = strings.TrimSpace(text); strings.HasPrefix(text, "[") {
		err = json.Unmarshal([]byte(text), &cards)
	} else {
		cards, err = parseOlderCards(text)
	}
	if err != nil {
		return nil, err
	}
	seen := map[string]bool{}
	for _, card := range cards {
		// The separators of an allocation cannot be escaped.
		if card.ID == "" || strings.ContainsAny(card.ID, ",:;") || seen[card.ID] {
			return nil, fmt.Errorf("the id %q is empty, repeated or has one of ,:;", card.ID)
		}
		if min(card.Slots, card.MemoryMiB, card.Cores) < 0 {
			return nil, fmt.Errorf("card %s has a negative size", card.ID)
		}
		seen[card.ID] = true
	}
	return cards, nil
}

func parseOlderCards(text string) ([]Card, error) {
	var cards []Card
	for _, record := range records(text) {
		fields := strings.Split(record, ",")
		if len(fields) != 7 && len(fields) != 9 {
			return nil, fmt.Errorf("%q is not id,count,devmem,devcore,type,numa,health[,index,mode]", record)
		}
		card := Card{ID: fields[0], Type: fields[4]}
		var err, numaErr error
		card.NUMA, numaErr = strconv.Atoi(fields[5])
		card.Healthy, err = strconv.ParseBool(fields[6])
		err = errors.Join(err, numaErr, parseSize(fields[1], &card.Slots), parseSize(fields[2], &card.MemoryMiB), parseSize(fields[3], &card.Cores))
		if err != nil {
			return nil, err
		}
		if len(fields) == 9 {
			card.Mode = fields[8]
		}
		cards = append(cards, card)
	}
	return cards, nil
}

// records splits a list in which each item ends with a colon.
func records(text string) []string {
	return slices.DeleteFunc(strings.Split(text, ":"), func(record string) bool { return record == "" })
}

func parseSize(text string, size *int32) error {
	value, err := strconv.ParseUint(text, 10, 31)
	*size = int32(value)
	return err
}
