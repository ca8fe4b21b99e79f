package backendkit

import (
	"context"
	"errors"
	"strconv"
	"time"

	"github.com/dsync-go/dsync/backend"
)

// A Place is where a claim stands in its queue.
type Place struct {
	Seq     int64 // 0 if the claim is not in the queue
	Granted bool

	// Blockers are the store's names for some claims ahead, in order. This claim
	// cannot be granted until one of them leaves, so a waiter need only watch those.
	// If there are none, any claim ahead may be the one.
	Blockers []string
}

// MaxBlockers is the most claims that a waiter watches one by one.
const MaxBlockers = 16

// Locate returns the place of queue[i]. name gives the store's name for the
// claim at an index.
//
// queue may lack its head. A claim that is kept out of that part is also kept out
// of the whole queue, but a grant needs every claim ahead.
func Locate(queue []backend.Entry, i int, name func(int) string) Place {
	p := Place{Seq: queue[i].Seq, Granted: backend.Granted(queue[:i+1]) > i}
	if !p.Granted {
		if from, to := blockers(queue, i); to-from <= MaxBlockers {
			for j := from; j < to; j++ {
				p.Blockers = append(p.Blockers, name(j))
			}
		}
	}
	return p
}

// blockers returns the range of claims that keep out queue[i], which is not granted.
// That is one claim, if one is enough. Otherwise it is the shortest run just ahead of
// queue[i]. The neighbour alone would not do, since a grant writes nothing to the store.
func blockers(queue []backend.Entry, i int) (from, to int) {
	if j := backend.Blocker(queue, i); j >= 0 {
		return j, j + 1
	}
	sum, limit := queue[i].Weight, queue[i].Limit
	for from = i - 1; from > 0; from-- {
		limit = min(limit, queue[from].Limit)
		if queue[from].Weight > limit-sum { // sum+Weight could overflow
			break
		}
		sum += queue[from].Weight
	}
	return from, i
}

// FinishEnqueue returns the outcome of an Enqueue that left c at p. If c is a
// try and was not granted, FinishEnqueue calls remove and returns
// [backend.ErrBusy].
//
// It returns ErrBusy even if remove fails, and the next renewal then reports
// the claim. Any other error would make the engine retry. The retry could be
// granted, and the failed removal could still arrive and delete a held claim.
func FinishEnqueue(c backend.Claim, p Place, remove func() error) (Place, error) {
	if !c.Try || p.Granted {
		return p, nil
	}
	if p.Seq != 0 {
		_ = remove()
	}
	return Place{}, backend.ErrBusy
}

// Wait is the loop of [backend.Session.Wait], for a claim last seen at p. It
// calls pause and reread in turn until the claim is granted or one of them fails.
//
// pause blocks until the claim may have moved on from the given place. If it has
// to start a watch that could have missed a change, it returns at once, so that
// the read comes after the watch. reread returns [backend.ErrGone] if the claim
// has left the queue.
func Wait(ctx context.Context, p Place, pause func(context.Context, Place) error, reread func(context.Context) (Place, error)) (int64, error) {
	for !p.Granted {
		err := pause(ctx, p)
		if err == nil {
			p, err = reread(ctx)
		}
		if err != nil {
			return 0, err
		}
	}
	return p.Seq, nil
}

// ErrBadStamp reports that SetValue was given a stamp that Stamp did not return.
var ErrBadStamp = backend.Permanent(errors.New("the stamp is not one of this store's"))

// ErrWatchEnded reports that a store's client library closed a channel of events.
var ErrWatchEnded = errors.New("the watch ended")

// A Backstop waits for an event, but only for a limited time. A store can lose
// an event without a sign, and most stores send none when a claim expires. So a
// waiter must also poll. Only one goroutine may use a Backstop.
type Backstop[Event any] struct {
	Events <-chan Event
	timer  *time.Timer
}

// Wait returns the next event, or reports after d that it is time to poll. It
// fails if ctx ends or Events is closed.
func (b *Backstop[Event]) Wait(ctx context.Context, d time.Duration) (event Event, poll bool, err error) {
	if b.timer == nil {
		b.timer = time.NewTimer(d)
	} else {
		b.timer.Reset(d)
	}
	defer b.timer.Stop()
	select {
	case event, open := <-b.Events:
		if !open {
			err = ErrWatchEnded
		}
		return event, false, err
	case <-b.timer.C:
		return event, true, nil
	case <-ctx.Done():
		return event, false, ctx.Err()
	}
}

// ParseEntry reads the fields of a stored claim, and reports whether they are
// valid. weight and limit are numbers in the given base. text is the owner
// followed by the value, and ownerLen says in decimal where the owner ends.
func ParseEntry(weight, limit string, base int, ownerLen, text string) (e backend.Entry, ok bool) {
	w, err1 := strconv.ParseInt(weight, base, 64)
	l, err2 := strconv.ParseInt(limit, base, 64)
	n, err3 := strconv.Atoi(ownerLen)
	if errors.Join(err1, err2, err3) != nil || w < 1 || l < w || n < 0 || n > len(text) {
		return e, false
	}
	return backend.Entry{Weight: w, Limit: l, Owner: text[:n], Value: text[n:]}, true
}
