package zookeeper

import (
	"sync"
	"time"

	"github.com/go-zookeeper/zk"
)

// A load sums up some claims. If they fit together, each is granted in any queue
// that has no other claim ahead of it. The zero load is one that does not fit.
type load struct {
	weight int64 // of them all
	limit  int64 // the smallest
}

func (l load) fits() bool { return l.limit > 0 }

func (l load) plus(c child) load {
	limit := min(l.limit, c.limit)
	if c.weight > limit-l.weight { // the sum could overflow
		return load{}
	}
	return load{l.weight + c.weight, limit}
}

// A position identifies a child. Every new child advances its parent's counter, so no
// child is ever created between two consecutive positions.
type position struct {
	key    string
	parent int64 // the zxid that created the queue's node, since a new node counts from zero again
	order  int64
}

// A tally lets a session take many permits of a key without listing the queue for
// each. If a claim comes right after the last one in the tally, nobody has joined in
// between, so the tally covers every claim ahead. It may also cover claims that have
// left. That can cost a listing, but cannot cause an early grant.
type tally struct {
	last position
	load load // covers every live claim up to last
}

// An arrival is a new claim that no tally covers yet.
type arrival struct {
	child
	fits chan bool // has room for the one answer
}

// tallies are those of one session.
type tallies struct {
	mu       sync.Mutex // guards the rest
	byKey    map[string]tally
	arrivals map[position]arrival
}

// The goroutines of concurrent claims reach their tally out of order. So in a long
// queue, a claim waits for those ahead for about as long as a listing would take.
const (
	longQueue       = 256
	listingPerChild = 2 * time.Microsecond
)

// add offers the new claim c to its key's tally, and reports whether that proves it
// granted. parent is as of c's creation. The caller must call withdraw afterwards.
func (ts *tallies) add(key string, parent *zk.Stat, c child) (granted bool) {
	a := arrival{c, make(chan bool, 1)}
	ts.mu.Lock()
	ts.arrivals[position{key, parent.Czxid, c.order}] = a
	t, ok := ts.byKey[key]
	if ok {
		t = ts.advance(t)
	}
	ts.mu.Unlock()
	if gap := t.load.fits() && t.last.order < c.order; !gap || parent.NumChildren < longQueue {
		return len(a.fits) > 0 && <-a.fits
	}
	select {
	case granted = <-a.fits:
	case <-time.After(time.Duration(parent.NumChildren) * listingPerChild):
	}
	return granted
}

// withdraw forgets the arrival of c.
func (ts *tallies) withdraw(key string, parent *zk.Stat, c child) {
	ts.mu.Lock()
	defer ts.mu.Unlock()
	delete(ts.arrivals, position{key, parent.Czxid, c.order})
}

// restart records that all covers c and every live claim ahead of it.
func (ts *tallies) restart(key string, parent *zk.Stat, c child, all load) {
	ts.mu.Lock()
	defer ts.mu.Unlock()
	if t := ts.byKey[key]; t.last.parent != parent.Czxid || t.last.order <= c.order {
		ts.advance(tally{position{key, parent.Czxid, c.order}, all})
	}
}

// advance adds to t the arrivals that follow it without a gap, and makes it its key's tally.
func (ts *tallies) advance(t tally) tally {
	for {
		next := t.last
		next.order++
		a, ok := ts.arrivals[next]
		if !ok {
			ts.byKey[next.key] = t
			return t
		}
		delete(ts.arrivals, next)
		t = tally{next, t.load.plus(a.child)}
		a.fits <- t.load.fits()
	}
}

func (ts *tallies) drop(key string) {
	ts.mu.Lock()
	defer ts.mu.Unlock()
	delete(ts.byKey, key)
}
