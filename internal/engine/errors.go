package engine

import (
	"cmp"
	"errors"
	"fmt"
)

// Package dsync exports these errors, and says what they mean.
var (
	ErrBusy        = errors.New("dsync: busy")
	ErrLost        = errors.New("dsync: lease lost")
	ErrReleased    = errors.New("dsync: lease released")
	ErrClosed      = errors.New("dsync: client closed")
	ErrUnavailable = errors.New("dsync: store unavailable")
	ErrInvalid     = errors.New("dsync: invalid argument")
	ErrStaleToken  = errors.New("dsync: stale token")
	ErrMaxHold     = errors.New("it was held for longer than WithMaxHold allows")
	ErrPreempted   = errors.New("dsync: preempted")
)

// These causes appear in the text of ErrLost and ErrUnavailable.
var (
	ErrNoAnswer   = errors.New("no answer in time")
	errNotRenewed = errors.New("it could not be renewed in time")
	errVanished   = errors.New("its claim was evicted, or the store forgot it")
	errPartial    = errors.New("only a part of the store answers")
)

// OrNoAnswer returns trouble, or ErrNoAnswer if nothing more is known.
func OrNoAnswer(trouble error) error { return cmp.Or(trouble, ErrNoAnswer) }

// KeyError returns an error that matches kind and names key. It only quotes the
// cause. If it wrapped it, the timeout of one request would look like the end of
// the caller's context.
func KeyError(kind error, key string, cause error) error {
	if cause == nil {
		return fmt.Errorf("%w: key %q", kind, key)
	}
	return fmt.Errorf("%w: key %q: %s", kind, key, cause.Error())
}

// StoreError passes on an error that a retry cannot fix.
func StoreError(key string, err error) error {
	return fmt.Errorf("dsync: key %q: %w", key, err)
}

// WaitError reports a wait that ended for the given reason. trouble says why the
// store was not answering, or is nil if it was.
func WaitError(key string, reason, trouble error) error {
	switch busy := errors.Is(reason, ErrBusy); {
	case trouble != nil && busy:
		return fmt.Errorf("%w%.0w", KeyError(ErrUnavailable, key, trouble), reason) // the word "busy" would mislead
	case trouble != nil:
		return fmt.Errorf("%w: %w", KeyError(ErrUnavailable, key, trouble), reason)
	case busy:
		return KeyError(ErrBusy, key, nil)
	}
	return fmt.Errorf("dsync: waiting for key %q: %w", key, reason)
}

// JoinErrors is errors.Join for the result of the caller's function and the fate
// of its lease. It returns a single error as it is.
func JoinErrors(result, fate error) error {
	switch {
	case fate == nil || errors.Is(result, fate):
		return result
	case result == nil:
		return fate
	}
	return errors.Join(result, fate)
}
