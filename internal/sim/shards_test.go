package sim

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"github.com/dsync-go/dsync"
)

const shardsKey = "shards"

var workersKey = fmt.Sprintf("dsync.shards/%x/workers", sha256.Sum256([]byte(shardsKey)))

// checkShares checks that every shard is worked on, in shares that differ by at
// most one, and only by workers whose n is the oldest worker's.
func (f *fleet) checkShares() bool {
	w, running, held := f.w, f.running(), f.held()
	group := w.server.queue(workersKey)
	if len(group) != len(running) {
		f.fail(shardsSettle, "%d workers are running, and their group has %d", len(running), len(group))
		return false
	}
	if len(group) == 0 {
		return true
	}
	var oldest struct{ N int }
	if err := json.Unmarshal([]byte(group[0].Value), &oldest); err != nil {
		panic(err)
	}
	f.n = oldest.N
	peers := filter(running, func(k *worker) bool { return k.n == f.n })
	for _, k := range running {
		share := len(filter(held, func(t *tenure) bool { return t.worker == k }))
		var logged bool
		w.locked(func() { logged = k.hasLogged("another number of shards") })
		if k.n != f.n && (share > 0 || !logged) {
			f.fail(shardCounts, "%s has n %d and the oldest worker %d, but it holds %d shards, and has logged an error: %t", k.actor, k.n, f.n, share, logged)
			return false
		}
		if least := f.n / len(peers); k.n == f.n && share != least && share != least+1 || len(held) != f.n {
			f.fail(shardsSettle, "%d workers hold %d of %d shards, and %s has %d", len(peers), len(held), f.n, k.actor, share)
			return false
		}
	}
	for _, t := range held {
		var idle bool
		if w.locked(func() { idle = t.released != never }); idle {
			f.fail(shardWork, "%v is held, but its work has not been called again", t)
		}
	}
	f.checkOwners(held)
	return true
}

func (f *fleet) checkOwners(held []*tenure) {
	c, err := dsync.NewClient(f.w.server.store, dsync.WithNamespace(namespace))
	if err != nil {
		panic(err)
	}
	defer c.Close()
	owners, err := dsync.NewShards(c, shardsKey, f.n).Owners(background)
	for _, t := range held {
		if err != nil || owners[t.shard].Owner != t.owner || seqOf(owners[t.shard].Token) != seqOf(t.token) {
			f.fail(shardsSettle, "Owners returned %v and %v, which lacks %v", owners, err, t)
			return
		}
	}
}

// checkMoves checks that a change moved only the shards that it had to, each once.
func (f *fleet) checkMoves(c change) {
	running := f.running()
	if slices.ContainsFunc(running, func(k *worker) bool { return k.n != f.n }) && c.leaver != nil || c.leaver != nil && c.leaver.n != f.n {
		time.Sleep(f.delay + f.settleTime()) // all shards may pass to the workers with another n
		return
	}
	had := filter(c.before, func(t *tenure) bool { return t.worker == c.leaver })
	p, want := fewestMoves, len(had)
	if c.leaver == nil {
		want = f.n / len(filter(running, func(k *worker) bool { return k.n == f.n }))
	} else if f.delay > 0 {
		p = shardsKept
	}
	needless := filter(c.started, func(t *tenure) bool {
		return c.newcomer != nil && t.worker != c.newcomer ||
			c.newcomer == nil && t.granted < c.at+f.delay ||
			c.leaver != nil && !slices.ContainsFunc(had, func(old *tenure) bool { return old.shard == t.shard })
	})
	if len(c.started) != want || len(needless) > 0 {
		f.fail(p, "the change at %v should move %d shards, and moved %d; these moves were wrong or early: %v", c.at, want, len(c.started), needless)
	}
}
