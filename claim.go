package dsync

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/dsync-go/dsync/backend"
)

// A claimState only ever moves down this list.
type claimState uint8

const (
	enqueuing claimState = iota // sent to the store, with no answer yet
	waiting                     // in the store, behind others
	held                        // granted, and in use by a lease
	lingering                   // its lease is lost; kept while the holder stops work
	leaving                     // being removed
	removed                     // gone, unless a late request puts it back
)

// A claim is the client's record of an entry in one of the store's queues.
// Unless they say otherwise, its methods need the client's mutex held.
type claim struct {
	backend.Claim
	queue   *queue
	session *session

	state    claimState
	pursued  bool // a goroutine is getting it granted, and will remove it if it is leaving
	doubtful bool // a request to enqueue it went unanswered, and may yet land
	expected bool // the running renewal must find it in the store
	handoffs uint8

	until     time.Time          // its deadline; once removed, when to stop watching for it
	since     time.Time          // when it was made; once held, when it was granted
	lease     *Lease             // while held or lingering
	interrupt context.CancelFunc // ends the wait of the goroutine that pursues it
	gone      signal             // it has been removed
}

func (c *Client) addClaim(q *queue, spec backend.Claim) *claim {
	cl := &claim{Claim: spec, queue: q, session: c.session, until: c.session.until, since: time.Now()}
	c.claims[cl.ID] = cl
	c.active++
	q.claims++
	return cl
}

// pursue starts the goroutine that gets a pending claim granted, riding out
// errors, and that removes the claim if it is given up meanwhile.
func (cl *claim) pursue() {
	c := cl.queue.client
	ctx, cancel := context.WithCancel(c.life)
	cl.pursued, cl.interrupt = true, cancel
	var ahead []<-chan struct{}
	if cl.Try {
		ahead = cl.queue.departures() // our own leftovers must not make it busy
	}
	c.spawn(func() {
		defer cancel()
		awaitAll(ctx, ahead)
		retry := newBackoff(c.ttl)

		c.mu.Lock()
		for cl.state < held && ctx.Err() == nil {
			spec, enqueued := cl.Claim, cl.state == waiting
			c.mu.Unlock()
			seq, granted, err := cl.request(ctx, spec, enqueued)
			c.mu.Lock()
			if cl.answered(seq, granted, err) {
				c.mu.Unlock()
				retry.wait(ctx)
				c.mu.Lock()
			}
		}
		cl.pursued, cl.interrupt = false, nil
		unwanted := cl.state == leaving
		c.mu.Unlock()
		if unwanted {
			cl.remove()
		}
	})
}

// request takes the claim's next step in the store, without the mutex.
func (cl *claim) request(ctx context.Context, spec backend.Claim, enqueued bool) (seq int64, granted bool, err error) {
	c := cl.queue.client
	if enqueued {
		seq, err = cl.session.Wait(ctx, spec)
		return seq, true, err
	}
	if !c.enqueues.take(ctx) {
		return 0, false, backend.ErrGone // never sent
	}
	defer c.enqueues.give()
	// Giving up does not interrupt the request: with its answer in hand, the
	// removal that follows cannot overtake it.
	ctx, cancel := c.attempt()
	defer cancel()
	return cl.session.Enqueue(ctx, spec)
}

// answered acts on the outcome of Enqueue or Wait, and reports whether the
// request should be repeated after a pause.
func (cl *claim) answered(seq int64, granted bool, err error) (retry bool) {
	q := cl.queue
	if err == nil && granted && (seq < 1 || seq > backend.MaxSeq) {
		err = backend.Permanent(fmt.Errorf("the store's sequence number %d cannot be made into a token", seq))
	}
	busy, gone := errors.Is(err, backend.ErrBusy), errors.Is(err, backend.ErrGone)
	if err != nil && !busy && !gone && cl.Seq == 0 {
		cl.doubtful = true
	}
	if cl.state >= held {
		return false
	}

	switch {
	case err == nil:
		q.trouble, cl.Seq = nil, seq
		if granted {
			q.granted(cl)
		} else {
			q.blocked(cl)
		}
	case busy:
		q.trouble = nil
		q.refused(cl, keyError(ErrBusy, q.key, nil), !cl.doubtful)
	case gone:
		cl.lose(errVanished)
	case errors.Is(err, backend.ErrExpired):
		q.client.dropSession(cl.session)
	case backend.IsPermanent(err):
		q.refused(cl, storeError(q.key, err), false)
	default:
		q.setTrouble(err)
		return true
	}
	return false
}

// lose gives up a claim that the store no longer has, or may soon drop. A
// waiter rejoins with a new one, and a holder is told.
func (cl *claim) lose(why error) {
	q := cl.queue
	switch cl.state {
	case enqueuing, waiting:
		q.dropPending(cl)
		cl.discard()
		q.advance()
	case held:
		q.held--
		cl.state = lingering
		cl.lease.lose(why)
		// The link may heal this instant, and removing the claim would then
		// admit a successor before the holder has had time to stop.
		time.AfterFunc(lossLead(cl.session.longest), func() {
			q.client.mu.Lock()
			defer q.client.mu.Unlock()
			if cl.state == lingering {
				cl.discard()
			}
		})
	}
}

// loseLeases is the function that [seam.Driver] is given.
func (c *Client) loseLeases(key string, token int64) (seqs []int64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, cl := range c.claims {
		if cl.state == held && cl.Key == key && (token == 0 || cl.lease.token == Token(token)) {
			cl.lose(errVanished)
			seqs = append(seqs, cl.Seq)
		}
	}
	return seqs
}
