package sqlstore

import (
	"time"

	"github.com/dsync-go/dsync/backend"
)

// An interest is one call of Wait or Watch.
type interest struct {
	key     string
	id      uint64 // the waiter's claim
	changed func() // the watcher's
	ended   chan outcome

	due    time.Time
	pause  time.Duration
	mark   int64   // where the waiter stood, or who led; to notice movement
	awaits []int64 // the claims that may admit the waiter by leaving
}

type outcome struct {
	seq int64
	err error
}

func (p *poller) observe(in *interest, q *queue) {
	var head int64
	if q != nil {
		head = q.rows[0].Seq
	}
	if _, wanted := p.interests[in]; wanted && head != in.mark {
		in.mark = head
		in.changed()
	}
	if !p.listening {
		in.hasten(slowestPoll)
	}
}

// postpone works out when to read again for a waiter that is at index i of q,
// which took so long to read.
func (p *poller) postpone(in *interest, q *queue, i int, took time.Duration) {
	ahead := q.rows[:i]
	if j := backend.Blocker(q.entries, i); j >= 0 {
		ahead = ahead[j : j+1]
	}
	if !p.listening && !in.due.IsZero() {
		in.due = time.Now().Add(in.interval(i-q.granted, took))
	}
	in.awaits = in.awaits[:0]
	for _, r := range ahead {
		in.awaits = append(in.awaits, r.Seq)
		if p.missed[r.Seq] {
			in.hasten(0)
		}
	}
	for _, r := range q.rows[:i] { // nothing announces an expiry
		in.hasten(time.Duration(min(r.remaining+1, time.Hour.Milliseconds())) * time.Millisecond)
	}
}

// interval returns how long to go without polling, behind so many other waiters.
func (in *interest) interval(depth int, took time.Duration) time.Duration {
	// Poll fast near the head of a queue that moves, and back off otherwise.
	ahead := time.Duration(depth)
	if in.pause = in.pause * 3 / 2; in.mark != int64(depth) {
		in.mark, in.pause = int64(depth), fastestPoll*(1+ahead)
	}
	in.pause = min(in.pause, slowestPoll)
	// Each waiter leaves the database time for those ahead of it, or a long
	// queue would keep it too busy to move. One slow read must not stall it.
	return max(in.pause, min(4*took*ahead, max(backstop, ahead*slowestPoll/2)))
}

// hasten makes the interest due within d.
func (in *interest) hasten(d time.Duration) {
	if due := time.Now().Add(d); due.Before(in.due) {
		in.due = due
	}
}
