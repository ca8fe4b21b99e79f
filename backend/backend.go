// Package backend is the interface between dsync and a store.
//
// A backend keeps a queue of claims for each key, and grants them by the rule of
// [Granted]. It translates calls into requests to its store. Policy belongs to
// dsync's engine, which decides when to renew, when a lease is lost, when to
// retry a failed call, and what to clean up. Package backendtest checks a backend
// against everything said here.
//
// Every backend must have two properties, or two holders could be granted at once:
//
//   - A claim never appears ahead of a claim that is already visible.
//   - Expiry is atomic against renewal, so an expired claim never comes back.
//
// Most stores keep waiting claims too, and grant them first in, first out. Some,
// such as Redlock, keep no order. Their queues hold only granted claims, a waiter
// joins at the moment that it is granted, and any waiter may be next.
package backend

import (
	"context"
	"time"
)

// A Backend connects to one store. Any number of clients may share it.
type Backend interface {
	// Open starts a session, and fails if the store cannot be reached. ctx
	// limits this call only. The session outlives it.
	Open(ctx context.Context, cfg Config) (Session, error)

	// Close closes the connections that the backend made itself, and leaves
	// alone any that it was given. It frees no claim.
	Close() error
}

// Config describes the session that a client wants.
type Config struct {
	Namespace string        // 1-64 of A-Z a-z 0-9 _ -; namespaces share nothing
	Owner     string        // shown with each claim; at most 256 bytes
	TTL       time.Duration // what the client asks for; [Renewal] reports what it gets
	Log       func(string)  // receives debug messages from the backend and its client library; never nil

	// Heard may be nil. A backend whose calls can take many round trips, such as to
	// connect and to prepare statements, calls it after each one that succeeds. The client
	// then does not mistake a slow call for an outage. Heard does not block.
	Heard func()
}

// A Session is one client's connection to one namespace of a store. Its claims
// live for as long as it is renewed.
//
// Methods are called concurrently, and must return promptly when ctx ends. Any
// method may return [ErrExpired]. After an error, the call's effect is unknown:
// its request may even reach the store later. The engine may repeat a call that
// failed, unless the error is marked [Permanent].
//
// A backend does not wait for an outage to end. It returns the error, and the engine
// decides whether to retry. Within one call, a backend retries only these:
//
//   - A request that the store certainly did not carry out, such as a script
//     that was not cached, a write below a missing parent, or a write to a
//     locked SQLite file.
//   - A request that is harmless to repeat, such as a read or a keep-alive,
//     when another server may answer it.
//   - A round of voting that nobody won, on a store that decides by majority.
//   - A watch or subscription that broke.
//
// It never resends a Swap or a Remove whose outcome is unknown. The second
// answer would be wrong if the first request took effect.
type Session interface {
	Cells

	// Renew keeps the session and its claims alive, and reports which claims
	// the session has. Calls to Renew do not overlap, and the first comes before
	// any Enqueue.
	//
	// claims lists every claim that may be in the store, for stores that have no
	// sessions of their own. Some of them have not arrived yet, or have already
	// left. Renew never creates a claim, and never removes one that arrives
	// during the call.
	Renew(ctx context.Context, claims []Ref) (Renewal, error)

	// Enqueue puts c at the tail of its key's queue. It returns c's sequence
	// number, and whether c is granted already. If the session has a claim with
	// that ID, Enqueue reports on that claim and adds nothing. A store that
	// keeps no order returns the number 0 for a claim that has to wait.
	//
	// Enqueue returns [ErrGone] if c was added but had left again by the time
	// the backend read the queue, for example because it was evicted.
	//
	// If c.Try is set and c cannot be granted at once, Enqueue leaves nothing
	// behind and returns [ErrBusy]. Some backends have to add c to find that
	// out. They return ErrBusy even if removing c fails, and let Renew report
	// the claim. Another error would cause a retry, which could be granted
	// just before the failed removal reaches the store.
	Enqueue(ctx context.Context, c Claim) (seq int64, granted bool, err error)

	// Wait blocks until the enqueued claim c is granted, and returns its
	// sequence number. It must notice a grant that was made before the call, and
	// one that follows from the expiry of other claims. It returns [ErrGone] if
	// c has left the queue.
	Wait(ctx context.Context, c Claim) (seq int64, err error)

	// Remove takes one of the session's claims out of its queue, granted or
	// not. It returns [ErrGone] if the claim was not there.
	Remove(ctx context.Context, r Ref) error

	// Evict removes the claim with that sequence number, whoever made it. It
	// returns [ErrGone] if there is none.
	Evict(ctx context.Context, key string, seq int64) error

	// Queue returns the live claims on key, in order. A store that keeps no
	// order returns only the granted ones. See [WantsExpires] if expiry times are
	// costly to get.
	Queue(ctx context.Context, key string) ([]Entry, error)

	// Watch calls changed once it is watching key. It calls changed again
	// whenever a candidate's claim may have reached or left the head of the
	// queue. It returns when ctx ends or the watch fails. Extra calls are
	// harmless, and Watch need not report an expiry. changed does not block.
	//
	// Watch should also call changed when a member's claim is granted or removed,
	// and when an [Editor] changes a value. Otherwise observers see those changes
	// up to a second late.
	Watch(ctx context.Context, key string, changed func()) error

	// Keys returns the keys that start with prefix and have a live claim, in
	// any order. Repeats are harmless.
	Keys(ctx context.Context, prefix string) ([]string, error)

	// Describe returns the store's version, guarantees and unsafe settings.
	Describe(ctx context.Context) (Info, error)

	// Revoke ends the session in the store, where the store has sessions. It
	// is called only when no claim of the session is in use.
	Revoke(ctx context.Context) error

	// Close stops the session's goroutines and frees its local resources
	// without waiting for the store. It must not free claims: unless Revoke
	// came first, they are left to expire. Calls still running, or made later,
	// may fail.
	Close()
}

// MaxSeq is the greatest sequence number. A fencing token uses the remaining
// bits to count hand-offs.
const MaxSeq = 1<<55 - 1

// A Ref names one claim of a session.
type Ref struct {
	Key string // 1-512 arbitrary bytes
	ID  uint64 // made by the client; positive, below 1<<63, and never reused in a session

	// Seq is the claim's sequence number, from 1 to MaxSeq, or 0 if it is not
	// known. Each claim on a key gets a higher number than those before it, even
	// if the queue was empty in between and the store deleted its state.
	Seq int64
}

// A Claim is a request for a share of a key.
type Claim struct {
	Ref
	Weight, Limit int64  // 1 <= Weight <= Limit <= Unlimited
	Value         string // at most 4 KiB of arbitrary bytes
	Try           bool   // enqueue only if it can be granted at once
	Candidate     bool   // made for an election, so its key may be watched
	Member        bool   // made for a group, so its key may be watched; it is a reader's claim
}

// An Entry is a claim as anyone sees it in a queue.
type Entry struct {
	Seq           int64
	Weight, Limit int64
	Owner, Value  string
	Since         time.Time // when it was enqueued, for display only; zero if unknown

	// Expires is when the store will drop the claim unless it is renewed, for display
	// only. It is on this process's clock: the time of the reply, plus the time that
	// the store says is left. It is zero if the store does not say.
	Expires time.Time
}

// A Renewal is the outcome of [Session.Renew].
type Renewal struct {
	// TTL is how long the store is sure to keep the claims in Live, counted from
	// the start of the call to Renew. It also covers claims that were enqueued
	// after that start.
	TTL time.Duration

	// Live lists the claims that the session has. It includes every live claim
	// that Renew was asked about. If the store keeps a claim for as long as its
	// session, Live includes the session's other claims too.
	//
	// If a claim's Enqueue has ever failed, its Seq must come from the store. The
	// failed request can arrive late and enqueue the claim again after it was
	// removed. For other claims, Seq may be 0.
	Live []Ref

	// Unsure lists claims that were not renewed but may still be there, because
	// only a part of the store answered.
	Unsure []Ref
}

// Info describes a store to an operator.
type Info struct {
	Store      string   // the product, such as "Redis"
	Version    string   // the server's; empty if unknown
	Guarantees []string // what holds on this store and what can be lost, a sentence each
	Warnings   []string // unsafe settings and how to fix them, a sentence each
}
