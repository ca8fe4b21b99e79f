package rate

import (
	"context"
	"fmt"
	"hash/crc64"
	"math/rand/v2"
	"time"

	"github.com/dsync-go/dsync/backend"
	"github.com/dsync-go/dsync/internal/engine"
)

// A distant client would lose every race for the cells to a near one. So a client
// that keeps losing takes a mutex, the turn, and the others stand back while it
// holds that. Only fairness rests on this. The first release uses the same key.

const (
	// A client takes the turn after losing this many races, over at least this long.
	starvedRounds = 4
	starvedTime   = time.Second

	// longestTurn is how long the others stand back. A client that is 300 ms away needs
	// most of that to notice the turn and end its round, and the holder to win after it.
	longestTurn = 3 * time.Second

	// turnPeriod is how often a busy client looks for a holder of the turn.
	turnPeriod = 250 * time.Millisecond
)

type turn struct {
	held      *engine.Lease
	heldSince time.Time
	nextLook  time.Time
	holder    int64 // the sequence number of another client's claim, when last seen
	stoodBack int64 // that of the last holder which this client has stood back for
}

var turnTable = crc64.MakeTable(crc64.ISO)

func (c *cells) turnKey() string {
	return fmt.Sprintf("dsync.turn/%x", crc64.Checksum([]byte(c.key), turnTable))
}

// losses counts the races that a client has lost in a row.
type losses struct {
	count int
	since time.Time
}

func (l *losses) add() {
	if l.count++; l.count == 1 {
		l.since = time.Now()
	}
}

// contend is what a client does between a lost race and its next round.
func (c *cells) contend(lost losses) {
	// The others stand back once for each claim, so a turn that has not helped is given up.
	if time.Since(c.turn.heldSince) > longestTurn {
		c.releaseTurn()
	}
	c.takeTurn(lost)
	// Losers that all read again at once would collide again.
	if pause := rand.N(min(c.trip, staleness)/2 + 1); pause > 0 && lost.count > 1 && c.turn.held == nil {
		c.rates.sleepUnlessClosing(pause)
	}
}

// takeTurn tries for the turn if the client is starving.
func (c *cells) takeTurn(lost losses) {
	if c.turn.held != nil || lost.count < starvedRounds || lost.count%2 != 0 || time.Since(lost.since) < starvedTime {
		return
	}
	e, req := c.rates.engine, engine.Request{Shape: engine.Exclusive.AsTry(), Key: c.turnKey()}
	var l *engine.Lease
	c.rates.unlocked(func() { l, _ = e.AcquireUnreported(e.Closing(), req) }) // without it, the client races on
	if c.turn.held, c.progress = l, time.Now(); l != nil {
		c.turn.heldSince = c.progress
	}
}

func (c *cells) releaseTurn() {
	if l := c.turn.held; l != nil {
		c.turn.held = nil
		c.rates.engine.Go(func() { _ = l.Release() }) // it protected nothing
	}
}

// watchTurn comes before each round. It stands back if another client was seen to
// hold the turn, and otherwise looks for one in the background.
func (c *cells) watchTurn(s *engine.Session) {
	t, began := &c.turn, time.Now()
	if t.held != nil {
		return
	}
	if holder := t.holder; holder != 0 && holder != t.stoodBack {
		// The holder may have crashed, so the wait is bounded. Afterwards the client works
		// for a while, or a crowd of starving clients would stop everyone.
		for t.stoodBack = holder; t.holder == holder && time.Since(began) < longestTurn; {
			c.findHolder(s)
			if t.holder == holder && !c.rates.sleepUnlessClosing(staleness/4) {
				break
			}
		}
		t.holder, t.nextLook = 0, time.Now().Add(starvedTime)
	} else if t.nextLook.IsZero() {
		t.nextLook = began.Add(turnPeriod)
	} else if began.After(t.nextLook) {
		t.nextLook = began.Add(turnPeriod)
		c.rates.spawn(func() { c.findHolder(s) })
	}
}

func (c *cells) findHolder(s *engine.Session) {
	var holder int64
	key := c.turnKey()
	err := c.rates.request(s, 0, func(ctx context.Context) error {
		claims, err := s.Queue(backend.WithoutExpires(ctx), key)
		if len(claims) > 0 {
			holder = claims[0].Seq
		}
		return err
	})
	if c.turn.holder = holder; err == nil && holder != 0 && holder == c.turn.stoodBack {
		c.progress = time.Now()
	}
}
