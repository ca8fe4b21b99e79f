package zookeeper

import (
	"github.com/go-zookeeper/zk"

	"github.com/dsync-go/dsync/internal/backendkit"
)

// A load sums up some claims. If they fit together, each is granted in any queue
// that has no other claim ahead of it. The zero load is one that does not fit.
type load struct {
	weight int64 // of them all
	limit  int64 // the smallest
}

func loadOf(c child) load { return load{c.weight, c.limit} }

func (l load) fits() bool { return l.limit > 0 }

func (l load) plus(c child) load {
	limit := min(l.limit, c.limit)
	if c.weight > limit-l.weight { // the sum could overflow
		return load{}
	}
	return load{l.weight + c.weight, limit}
}

// A tally lets a session take many permits of a key without listing the queue for
// each. Every new child advances its parent's counter. So if a claim has the counter
// after that of the session's last one, nobody has joined in between, and the tally
// covers every claim ahead. It may also cover claims that have left. That can cost
// a listing, but cannot cause an early grant.
type tally struct {
	parent int64 // the zxid that created the queue's node, since a new node counts from zero again
	last   int64 // a counter
	load   load  // covers every live claim up to last
}

// tallies are those of one session. Their methods take a new claim, and the state of
// its parent as of its creation. They do nothing if that is nil.
type tallies struct {
	byKey backendkit.Table[string, tally]
}

// restart records that all covers c and every live claim ahead of it.
func (ts *tallies) restart(key string, parent *zk.Stat, c child, all load) {
	if parent != nil && all.weight < all.limit {
		ts.byKey.Put(key, tally{parent.Czxid, c.order, all})
	}
}

// extend adds c to its key's tally, and reports whether that proves c granted.
func (ts *tallies) extend(key string, parent *zk.Stat, c child) (granted bool) {
	ts.byKey.Update(key, func(t tally, ok bool) (tally, bool) {
		if ok && parent != nil && t.parent == parent.Czxid && t.last+1 == c.order {
			t.last, t.load = c.order, t.load.plus(c)
			granted = t.load.fits()
		}
		return t, ok
	})
	return granted
}

func (ts *tallies) drop(key string) { ts.byKey.Take(key) }
