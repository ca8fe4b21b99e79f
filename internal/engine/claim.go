package engine

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/dsync-go/dsync/backend"
	"github.com/dsync-go/dsync/internal/tasks"
)

// A claim is the engine's record of an entry in one of the store's queues.
type claim struct {
	backend.Claim
	queue   *queue
	session *Session

	state    state
	pursued  bool // a goroutine is getting it granted, and will remove it if it is given up
	unsent   bool // no request has named it, so the store cannot have it
	doubtful bool // a request to enqueue it got no answer, and may still land
	expected bool // the running renewal must find it in the store
	handoffs uint8

	edits   uint64 // counts the calls of SetValue
	written uint64 // the latest of them whose value the store has confirmed

	until     time.Time          // its deadline; once watched, when to stop watching
	granted   time.Time          // when it became held
	lease     *Lease             // its latest holder
	interrupt context.CancelFunc // ends the wait of the goroutine that pursues it
	turn      *turn              // set while it waits to be sent
	gone      tasks.Signal       // it is no longer active
	stuck     error              // why it could not be removed, or nil
}

// addClaim returns a new claim in the state enqueuing.
func (q *queue) addClaim(spec backend.Claim) *claim {
	e := q.engine
	cl := &claim{Claim: spec, queue: q, session: e.session, until: e.session.until}
	e.claims[cl.ID] = cl
	e.active++
	q.claims++
	q.pending = append(q.pending, cl)
	return cl
}

// pursue starts the goroutine that gets a pending claim granted. It retries
// errors, and removes the claim if that is given up meanwhile.
func (cl *claim) pursue() {
	e := cl.queue.engine
	ctx, cancel := context.WithCancel(e.life)
	cl.pursued, cl.interrupt = true, cancel
	var ahead []*claim
	if head := cl.queue.head; head != nil && head.limited {
		ahead = cl.queue.leftovers() // they must not make the key look busy
	}
	e.spawn(func() {
		defer cancel()
		e.mu.Lock()
		_ = e.awaitRemoval(ctx, ahead) // one that is stuck does make the key busy
		for retry := e.NewRetry(); cl.state.pending() && ctx.Err() == nil; {
			seq, granted, err := cl.request(ctx, &retry)
			if again := cl.answered(seq, granted, err); again {
				e.mu.Unlock()
				retry.Pause(ctx)
				e.mu.Lock()
			}
		}
		cl.pursued, cl.interrupt = false, nil
		if cl.state == leaving && cl.unsent {
			cl.become(removed)
		}
		unwanted := cl.state == leaving
		e.mu.Unlock()
		if unwanted {
			cl.remove()
		}
	})
}

// request sends the claim's next request, and unlocks the mutex meanwhile.
func (cl *claim) request(ctx context.Context, retry *Retry) (seq int64, granted bool, err error) {
	if cl.state == waiting {
		e, spec := cl.queue.engine, cl.Claim
		e.mu.Unlock()
		defer e.mu.Lock()
		seq, err = cl.session.Wait(ctx, spec)
		return seq, true, err
	}
	if !cl.awaitTurn(ctx) {
		return 0, false, backend.ErrGone // it was never sent
	}
	// A waiter that gives up does not interrupt the request. Once its answer
	// has come, the removal that follows cannot overtake it.
	attempt, cancel := retry.Attempt()
	defer cancel()
	return cl.enqueue(attempt)
}

// answered acts on the outcome of Enqueue or Wait, and reports whether to send
// the request again after a pause.
func (cl *claim) answered(seq int64, granted bool, err error) (again bool) {
	q := cl.queue
	if err == nil && granted && (seq < 1 || seq > backend.MaxSeq) {
		err = backend.Permanent(fmt.Errorf("the store's sequence number %d cannot be made into a token", seq))
	}
	busy, gone := errors.Is(err, backend.ErrBusy), errors.Is(err, backend.ErrGone)
	if err != nil && !busy && !gone && cl.Seq == 0 {
		cl.doubtful = true
	}
	if isAnswer(err) && !isGone(err) {
		q.heard()
	}

	switch {
	case !cl.state.pending():
	case err == nil && granted:
		cl.Seq = seq
		q.engine.checkSequence(cl)
		q.granted(cl)
	case err == nil:
		cl.Seq = seq
		q.blocked(cl)
	case busy && !cl.doubtful:
		q.refused(cl, removed, KeyError(ErrBusy, q.key, nil))
	case busy:
		q.refused(cl, leaving, KeyError(ErrBusy, q.key, nil))
	case gone:
		cl.lose(errVanished)
	case errors.Is(err, backend.ErrExpired):
		q.engine.dropSession(cl.session)
	case backend.IsPermanent(err):
		q.refused(cl, leaving, StoreError(q.key, err))
	case errors.Is(err, context.Canceled): // the client itself interrupted it
		return true
	default:
		q.failed(err)
		return true
	}
	return false
}
