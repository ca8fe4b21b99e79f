package dsync

import (
	"errors"
	"fmt"
)

// Test for these errors with [errors.Is]: most come wrapped with the key and
// the cause.
var (
	// ErrBusy reports that a conflicting claim was ahead of a call that would
	// not wait, or would wait no longer.
	ErrBusy = errors.New("dsync: busy")

	// ErrLost reports that a lease ended without being released, so that
	// someone else may hold the key.
	ErrLost = errors.New("dsync: lease lost")

	// ErrReleased reports that a lease has been released.
	ErrReleased = errors.New("dsync: lease released")

	// ErrClosed reports that the client has been told to shut down.
	ErrClosed = errors.New("dsync: client closed")

	// ErrNoLeader reports that nobody leads an election.
	ErrNoLeader = errors.New("dsync: no leader")

	// ErrUnavailable reports that the store did not answer. Trying again may
	// help.
	ErrUnavailable = errors.New("dsync: store unavailable")

	// ErrInvalid reports an argument that can never work. The store was not
	// asked.
	ErrInvalid = errors.New("dsync: invalid argument")

	// ErrStaleToken reports a token whose lease has ended or been overtaken.
	ErrStaleToken = errors.New("dsync: stale token")
)

// Causes, given in the text of ErrLost and ErrUnavailable.
var (
	errNotRenewed = errors.New("it could not be renewed in time")
	errVanished   = errors.New("its claim was evicted, or the store forgot it")
	errNoAnswer   = errors.New("no answer in time")
	errPartial    = errors.New("only a part of the store answers")
)

// keyError returns an error that matches kind and names key. The cause is only
// quoted: were it wrapped, the timeout of one request would pass for the end
// of the caller's context.
func keyError(kind error, key string, cause error) error {
	if cause == nil {
		return fmt.Errorf("%w: key %q", kind, key)
	}
	return fmt.Errorf("%w: key %q: %s", kind, key, cause.Error())
}

// storeError passes on an error that trying again cannot mend.
func storeError(key string, err error) error {
	return fmt.Errorf("dsync: key %q: %w", key, err)
}

// waitError reports a wait that ended for the given reason. trouble is what
// the store last failed with, or nil if it was answering.
func waitError(key string, reason, trouble error) error {
	if trouble != nil && errors.Is(reason, ErrBusy) {
		return fmt.Errorf("%w%.0w", keyError(ErrUnavailable, key, trouble), reason) // "busy" would misname the cause
	}
	if trouble != nil {
		return fmt.Errorf("%w: %w", keyError(ErrUnavailable, key, trouble), reason)
	}
	if errors.Is(reason, ErrBusy) {
		return keyError(ErrBusy, key, nil)
	}
	return fmt.Errorf("dsync: waiting for key %q: %w", key, reason)
}

// joinErrors is errors.Join for the result of a caller's function and the fate
// of its lease, but returns a lone error as it is.
func joinErrors(result, fate error) error {
	switch {
	case fate == nil || errors.Is(result, fate):
		return result
	case result == nil:
		return fate
	}
	return errors.Join(result, fate)
}
