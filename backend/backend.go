// Package backend is the interface between dsync and a store.
//
// A backend keeps one first-in, first-out queue of claims per key, and grants
// them by the rule of [Granted]. It only translates: renewal, deadlines,
// retries, clean-up and logging belong to package dsync, as pooling belongs to
// database/sql and not to its drivers. Package backendtest checks a backend
// against everything said here.
//
// Two properties make the rule sound, and every backend must have both: a
// claim never appears ahead of one that is already visible, and expiry is
// atomic against renewal, so that nothing expired ever comes back.
package backend

import (
	"context"
	"time"
)

// A Backend is a way to reach one store. Any number of clients may share it.
type Backend interface {
	// Open starts a session, and fails if the store cannot be reached. ctx
	// bounds the call, not the session.
	Open(ctx context.Context, cfg Config) (Session, error)

	// Close closes the connections that the backend made itself, and leaves
	// alone any that it was given. It frees no claim.
	Close() error
}

// Config describes the session that a client wants.
type Config struct {
	Namespace string        // 1-64 of A-Z a-z 0-9 _ -; namespaces share nothing
	Owner     string        // shown with each claim; at most 256 bytes
	TTL       time.Duration // asked for; [Renewal] reports what was granted
	Log       func(string)  // takes the chatter of the store's client library; never nil
}

// A Session is one client's presence in one namespace of a store. Its claims
// live for as long as it is renewed.
//
// Methods are called concurrently, and must return promptly when ctx ends.
// They make one attempt: any error may be met with another call, unless it is
// marked [Permanent]. After an error, a call's effect is unknown, and may even
// be yet to come. Any method may return [ErrExpired].
type Session interface {
	Cells

	// Renew keeps the session and its claims alive, and reports which claims
	// it has. claims lists every claim that may be in the store, for stores
	// that have no sessions of their own; it includes some that have not
	// arrived or have left. Renew never creates one, and never removes one that
	// arrives meanwhile. Calls to Renew do not overlap, and the first comes
	// before any Enqueue.
	Renew(ctx context.Context, claims []Ref) (Renewal, error)

	// Enqueue puts c at the tail of its key's queue, and returns its sequence
	// number and whether it is granted already. If the session has a claim
	// with that ID, Enqueue reports on that claim and adds nothing.
	//
	// If c.Try is set and c cannot be granted at once, Enqueue leaves nothing
	// behind and returns [ErrBusy]. A backend that has to add c to find out
	// returns ErrBusy even if taking c out again fails, and lets Renew report
	// it: a retry must never be granted while that removal may yet land.
	Enqueue(ctx context.Context, c Claim) (seq int64, granted bool, err error)

	// Wait blocks until the enqueued claim c is granted, and returns its
	// sequence number. It must notice a grant made before the call, and one
	// that follows from the expiry of other claims. It returns [ErrGone]
	// rather than grant a claim that has left the queue.
	Wait(ctx context.Context, c Claim) (seq int64, err error)

	// Remove takes one of the session's claims out of its queue, granted or
	// not. It returns [ErrGone] if the claim was not there.
	Remove(ctx context.Context, r Ref) error

	// Evict removes the claim with that sequence number, whoever made it. It
	// returns [ErrGone] if there is none.
	Evict(ctx context.Context, key string, seq int64) error

	// Queue returns the live claims on key, in order.
	Queue(ctx context.Context, key string) ([]Entry, error)

	// Watch calls changed once it is watching key, and then whenever a
	// candidate's claim may have reached or left the head of the queue, until
	// ctx ends or it fails. Extra calls are harmless, and expiry may go
	// unannounced. changed does not block.
	Watch(ctx context.Context, key string, changed func()) error

	// Keys returns the keys that start with prefix and have a live claim, in
	// any order. Repeats are harmless.
	Keys(ctx context.Context, prefix string) ([]string, error)

	// Describe reports on the store.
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

// MaxSeq is the greatest sequence number. The bits above it make room for the
// hand-off count in a token.
const MaxSeq = 1<<55 - 1

// A Ref names one claim of a session.
type Ref struct {
	Key string // 1-512 arbitrary bytes
	ID  uint64 // made by the client; positive, below 1<<63, and never reused in a session

	// Seq is the claim's sequence number, or 0 where it is not known. It lies
	// in 1..MaxSeq and rises along a key's queue, also after the queue has
	// been empty and its state removed.
	Seq int64
}

// A Claim is a request for a share of a key.
type Claim struct {
	Ref
	Weight, Limit int64  // 1 <= Weight <= Limit <= Unlimited
	Value         string // at most 4 KiB of arbitrary bytes
	Try           bool   // enqueue only if it can be granted at once
	Candidate     bool   // made for an election, so its key may be watched
}

// An Entry is a claim as anyone sees it in a queue.
type Entry struct {
	Seq           int64
	Weight, Limit int64
	Owner, Value  string
	Since         time.Time // when it was enqueued, for display only; zero if unknown
}

// A Renewal is the outcome of [Session.Renew].
type Renewal struct {
	// TTL is how long the store is sure to keep the claims in Live, and any
	// enqueued after the call to Renew began, counted from that beginning.
	TTL time.Duration

	// Live lists the claims that the session has: all those that Renew was
	// asked about and, on a store that would keep them for as long as the
	// session, any others. A request that lands late can enqueue a removed
	// claim anew, so Seq must be the store's for a claim whose Enqueue ever
	// failed. For the rest it may be 0.
	Live []Ref

	// Unsure lists claims that could be neither renewed nor found gone,
	// because only a part of the store answered.
	Unsure []Ref
}

// Info describes a store to an operator.
type Info struct {
	Store      string   // the product, such as "Redis"
	Version    string   // the server's; empty if it will not say
	Guarantees []string // what holds on this store and what can be lost, a sentence each
	Warnings   []string // settings found unsafe, a sentence each with its remedy
}
