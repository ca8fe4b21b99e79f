package backend

import "context"

// As finds an optional interface T of a session. [Session] never gains a
// method, so whatever else a store can do is offered this way. A backend
// without an optional interface still works.
//
// As returns s if s implements T. Otherwise, if s is a [Wrapper], it looks at
// the session inside, and so on.
func As[T any](s Session) (found T, ok bool) {
	for s != nil {
		if found, ok = s.(T); ok {
			break
		}
		w, wraps := s.(Wrapper)
		if !wraps {
			break
		}
		s = w.Unwrap()
	}
	return found, ok
}

// A Wrapper is a session that adds something, such as logging, to another one.
//
// Calls to an optional interface go straight to the session that implements
// it. A wrapper that must see those calls implements the interface too. A
// wrapper with no Unwrap method hides the optional interfaces.
type Wrapper interface {
	// Unwrap returns the session inside.
	Unwrap() Session
}

// A Notifier is a session that learns between renewals that one of its claims
// was removed by someone else. Without this optional interface, the holder
// finds out at the next renewal.
type Notifier interface {
	// NotifyGone is called once, before the first Renew. From then on the
	// session may call gone, from any goroutine, with a claim that has left its
	// queue or is about to. When gone returns, the claim's lease has ended.
	// gone does not call the session.
	NotifyGone(gone func(Ref))
}

// A Follower is a session whose Watch can report every change to a queue, expiries
// included. Without this optional interface, an observer also reads its queue every second.
type Follower interface {
	// Follows reports whether a call of Watch on key is known to be working now, so that
	// a read would find nothing new. It makes no request.
	Follows(key string) bool
}

// An Editor is a session that can change the value of one of its own claims. The claim
// is always that of an election's leader or a group's member. Without this optional
// interface, setting a value and sharing out shards fail with [errors.ErrUnsupported].
//
// A change takes two calls, so that a request which arrives late cannot undo a later
// change. Both return [ErrGone] if the claim has left its queue.
type Editor interface {
	// Stamp returns what SetValue needs to find the claim unchanged. Only the
	// backend reads it.
	Stamp(ctx context.Context, r Ref) (stamp string, err error)

	// SetValue gives the claim the value c.Value, or returns [ErrConflict] if another
	// SetValue has taken effect since stamp was read, even one that kept the value.
	// The claim keeps its place, its sequence number and its expiry, and no reader
	// finds it missing. SetValue never creates a claim.
	SetValue(ctx context.Context, c Claim, stamp string) error
}

// A Spender is a session whose store can carry out a [Step] of a rate by itself,
// with its own clock. Without this optional interface, dsync reads the rate's
// cells and swaps them, and only one client can succeed in each round trip.
type Spender interface {
	// Spend carries out each step as [Bucket.Apply] says, atomically against other
	// steps and against Swap. The steps of one key happen in the order given, and
	// each sees every step that returned before the call. Load and Swap must find
	// the buckets in their [RateCell] and [NoteCell].
	//
	// Spend returns an outcome for each step, or else one error for them all. It
	// is given at most [MaxSteps] steps, and should need one round trip. It never
	// resends a step whose outcome is unknown.
	Spend(ctx context.Context, steps []Step) ([]Outcome, error)
}

// MaxSteps is the most steps in one call of [Spender.Spend].
const MaxSteps = 256
