package dsync

import (
	"errors"

	"github.com/dsync-go/dsync/internal/engine"
)

// Test for these errors with [errors.Is]: most come wrapped with the key and
// the cause.
var (
	// ErrBusy reports that someone else held the key or was ahead in its queue, and the
	// call was not allowed to wait, or reached its [WithMaxWait] limit.
	ErrBusy = engine.ErrBusy

	// ErrLost reports that a lease ended without being released, so that
	// someone else may hold the key.
	ErrLost = engine.ErrLost

	// ErrMaxHold comes together with ErrLost when [WithMaxHold] has ended a lease.
	ErrMaxHold = engine.ErrMaxHold

	// ErrReleased reports that a lease has been released.
	ErrReleased = engine.ErrReleased

	// ErrPreempted is the cause of a context that ends so that someone else can take
	// over: a candidate with a higher priority, or another worker of [Shards]. The
	// lease is not lost, and protects the work until it is released.
	ErrPreempted = engine.ErrPreempted

	// ErrClosed reports that the client has been told to shut down.
	ErrClosed = engine.ErrClosed

	// ErrNoLeader reports that nobody leads an election.
	ErrNoLeader = errors.New("dsync: no leader")

	// ErrUnavailable reports that the store did not answer: its requests
	// failed, or it was silent for several of its usual round trips. A retry may
	// help.
	ErrUnavailable = engine.ErrUnavailable

	// ErrInvalid reports an argument that can never work. The store was not
	// asked.
	ErrInvalid = engine.ErrInvalid

	// ErrStaleToken reports a token that is too old: its lease has ended, or a fence has
	// seen a greater token.
	ErrStaleToken = engine.ErrStaleToken
)
