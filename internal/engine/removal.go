package engine

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/dsync-go/dsync/backend"
)

// doubtTTLs is for how many TTLs the engine tries to remove a claim, and then
// for how many it watches for a doubtful one to come back. A claim that
// outlasts both is not left for good. A store that renews claim by claim lets
// it expire, and any other store reports it at each renewal.
const doubtTTLs = 2

// remove takes a leaving claim out of the store, and retries errors. It takes
// the mutex itself.
//
// After doubtTTLs the engine lets go of the claim, so that renewals stop keeping it
// alive. The retries go on for one more TTL, which is as long as it can then last.
func (cl *claim) remove() {
	e := cl.queue.engine
	retry := e.NewRetry()
	for giveUp := time.Now().Add(doubtTTLs * e.TTL); e.removals.Take(e.life) == nil; {
		ctx, cancel := retry.Attempt()
		err := cl.session.Remove(ctx, cl.Ref)
		cancel()
		e.removals.Give()

		e.mu.Lock()
		if cl.state == leaving && (isAnswer(err) || time.Now().After(giveUp)) {
			if !isGone(err) {
				cl.stuck = err
			}
			cl.become(cl.afterRemoval())
		}
		done := isAnswer(err) || cl.state != leaving && (cl.stuck == nil || time.Since(giveUp) > e.TTL)
		e.mu.Unlock()
		if done || !retry.Pause(e.life) {
			return
		}
	}
}

// release makes the first attempt to remove a claim on its holder's goroutine,
// and leaves any others to the background. It unlocks the mutex meanwhile.
func (cl *claim) release() error {
	e := cl.queue.engine
	cl.become(releasing)
	err := e.life.Err() // after Shutdown, the claim is left to expire
	if err == nil {
		e.mu.Unlock()
		err = cl.session.Remove(e.inlineContext(), cl.Ref)
		e.mu.Lock()
	}
	switch {
	case cl.state != releasing: // its session has expired
	case isAnswer(err):
		cl.become(cl.afterRemoval())
	default:
		cl.become(leaving)
	}
	return err
}

func isGone(err error) bool {
	return errors.Is(err, backend.ErrGone) || errors.Is(err, backend.ErrExpired)
}

// leftovers returns the key's claims that are being removed in the background.
func (q *queue) leftovers() []*claim {
	if len(q.leaving) == 0 {
		return nil
	}
	return slices.Collect(maps.Keys(q.leaving))
}

// awaitRemoval returns nil once all the claims are out of the store.
func (e *Engine) awaitRemoval(ctx context.Context, claims []*claim) error {
	for _, cl := range claims {
		if cl.state.active() {
			e.await(ctx, &cl.gone)
		}
		if cl.state.active() {
			return ErrNoAnswer
		}
		if cl.stuck != nil {
			return cl.stuck
		}
	}
	return nil
}
