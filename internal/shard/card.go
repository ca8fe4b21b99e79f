package shard

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"

	"github.com/dsync-go/dsync/internal/group"
)

// A card is what a worker publishes as its value. In format 1 it is this JSON, where
// a set is in base64.
type card struct {
	Format int `json:"format"`
	N      int `json:"n"`
	Holds  set `json:"holds,omitempty"` // the shards whose leases it has

	// Leaving says that it takes no share, and stays only until its work has stopped.
	Leaving bool `json:"leaving,omitempty"`

	// These are set only with a rebalance delay.
	Namesake int64         `json:"namesake,omitempty"` // the token of the youngest worker that it has seen with its own name
	Reserves []reservation `json:"reserves,omitempty"` // for the workers that it has seen leave
}

// A reservation keeps a leaver's shards vacant for an heir: a worker with the same name
// that the leaver never met.
type reservation struct {
	Leaver int64  `json:"leaver"` // its token in the group
	Name   string `json:"name"`   // see nameOf
	After  int64  `json:"after"`  // the heir's token is greater
	Shards set    `json:"shards,omitempty"`
}

// nameOf shortens an owner, so that more reservations fit on a card.
func nameOf(owner string) string {
	sum := sha256.Sum256([]byte(owner))
	return hex.EncodeToString(sum[:8])
}

// maxCard is the most that a value can hold.
const maxCard = 4 << 10

// encode leaves out the oldest reservations if they do not all fit.
func (c card) encode() string {
	for c.Format = 1; ; c.Reserves = c.Reserves[1:] {
		if text, _ := json.Marshal(c); len(text) <= maxCard { // nothing in a card can fail to encode
			return string(text)
		}
	}
}

// A peer is a member of the group with its card.
type peer struct {
	group.Member
	card
}

// peersOf returns the members that have a card, oldest first.
func peersOf(members []group.Member) (peers []peer) {
	for _, m := range members {
		p := peer{Member: m}
		if json.Unmarshal([]byte(m.Value), &p.card) == nil && p.Format == 1 && 1 <= p.N && p.N <= Max {
			peers = append(peers, p)
		}
	}
	return peers
}

// Count returns the number of shards that a group of workers goes by, which is the oldest
// worker's. It returns 0 if there is no worker.
func Count(members []group.Member) int {
	for _, p := range peersOf(members) {
		return p.N
	}
	return 0
}
