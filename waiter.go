package dsync

import (
	"time"

	"go.uber.org/zap"
)

// A shape is all that the store is told about what a waiter wants.
type shape struct {
	weight, limit int64
	value         string
	candidate     bool
	try           bool
}

func (s shape) once() shape {
	s.try = true
	return s
}

// A waiter is a call's place in its client's queue for a key.
type waiter struct {
	shape
	id         uint64
	prev, next *waiter
	logOutages bool

	finished bool
	err      error  // why it failed, once finished
	done     signal // it has finished
	lease    Lease  // its result, if it finished with no error
}

func (w *waiter) finish(err error) {
	w.finished, w.err = true, err
	w.done.fire()
}

func (q *queue) link(w *waiter) {
	q.client.lastID++
	w.id, w.prev = q.client.lastID, q.tail
	if q.tail == nil {
		q.head = w
	} else {
		q.tail.next = w
	}
	q.tail = w
	if w.try {
		q.tries++
	}
}

func (q *queue) unlink(w *waiter) {
	if w.prev == nil {
		q.head = w.next
	} else {
		w.prev.next = w.next
	}
	if w.next == nil {
		q.tail = w.prev
	} else {
		w.next.prev = w.prev
	}
	w.prev, w.next = nil, nil
	if w.try {
		q.tries--
	}
}

// dismiss fails a waiter. Its claim goes with it, so that a later waiter does
// not inherit a place ahead of other clients.
func (q *queue) dismiss(w *waiter, err error) {
	backed := q.head
	for _, cl := range q.pending {
		if backed == w {
			q.dropPending(cl)
			cl.discard()
			break
		}
		backed = backed.next
	}
	q.unlink(w)
	w.finish(err)
}

// setTrouble records why the key's waiters are getting nowhere, and logs the
// start of an outage: as an error if the first waiter has no other way to
// report it.
func (q *queue) setTrouble(err error) {
	if q.trouble == nil && q.head != nil {
		level := zap.WarnLevel
		if q.head.logOutages {
			level = zap.ErrorLevel
		}
		q.client.spawn(func() {
			q.client.log.Log(level, "dsync: store error; retrying", zap.String("key", q.key), zap.Error(err))
		})
	}
	q.trouble, q.troubled = err, time.Now()
}

// failWaiters fails every waiter of the client. The caller holds c.mu.
func (c *Client) failWaiters(why func(key string) error) {
	for key, q := range c.queues {
		for q.head != nil {
			q.dismiss(q.head, why(key))
		}
		q.closeIfIdle()
	}
}
