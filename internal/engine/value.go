package engine

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/dsync-go/dsync/backend"
)

var errNoEditor = fmt.Errorf("the store cannot change the value of a claim: %w", errors.ErrUnsupported)

// CheckEditor returns an error if the store cannot do what SetValue needs.
func (s *Session) CheckEditor() error {
	if s.editor == nil {
		return errNoEditor
	}
	return nil
}

// SetValue changes the value of l's claim. It works until l is released or lost, and
// so also while Shutdown waits for that.
func (l *Lease) SetValue(ctx context.Context, value string) error {
	e, cl := l.engine, l.claim
	if !cl.Candidate && !cl.Member {
		return KeyError(ErrInvalid, l.key, errors.New("only the lease of a leader or of a group's member has a value"))
	}
	if err := ctx.Err(); err != nil {
		return fmt.Errorf("dsync: %s: %w", keyName(l.key), err)
	}
	e.mu.Lock()
	cl.Value = value
	cl.edits++
	edit := cl.edits
	e.mu.Unlock()
	if _, over := l.wanted(); over != nil {
		return over
	}
	over, err := askUntil(ctx, e.life, e, keyName(l.key), AnswerTimeout, func(ctx context.Context, _ *Session) (error, error) {
		for {
			switch over, err := l.writeValue(ctx, edit); {
			case isGone(err):
				e.CheckExpiry(cl.session, err)
				e.notified(cl.Ref)
				_, over = l.wanted()
				return over, nil
			case !errors.Is(err, backend.ErrConflict):
				return over, err
			}
		}
	})
	if err != nil {
		_, over = l.wanted() // that says more than the store's silence
	}
	if over != nil {
		return over
	}
	return err
}

// A draft is a claim with its latest value.
type draft struct {
	backend.Claim
	edit, written uint64 // the claim's edits and written
}

// wanted returns l's claim with its latest value, or why that can no longer be set.
// It takes the mutex itself.
func (l *Lease) wanted() (_ draft, over error) {
	l.engine.mu.Lock()
	defer l.engine.mu.Unlock()
	if l.checkDeadline(time.Now()); l.released && l.lost == nil {
		return draft{}, KeyError(ErrReleased, l.key, nil)
	}
	return draft{l.claim.Claim, l.claim.edits, l.claim.written}, l.lost
}

// writeValue makes one attempt, without the mutex. An attempt can outlive its caller.
// It picks the value only once it has the stamp, so it never replaces a later one.
// It writes nothing if that edit or a later one is stored already. Otherwise the attempts
// of several calls would keep making each other's stamps stale.
func (l *Lease) writeValue(ctx context.Context, edit uint64) (over, err error) {
	s := l.claim.session
	if err := s.CheckEditor(); err != nil {
		return nil, err
	}
	sent := s.link.send()
	stamp, err := s.editor.Stamp(ctx, l.claim.Ref)
	if s.link.receive(sent, &err); err != nil {
		return nil, err
	}
	want, over := l.wanted()
	if over != nil || want.written >= edit {
		return over, nil
	}
	sent = s.link.send()
	err = s.editor.SetValue(ctx, want.Claim, stamp)
	if s.link.receive(sent, &err); err == nil {
		l.engine.mu.Lock()
		defer l.engine.mu.Unlock()
		l.claim.written = max(l.claim.written, want.edit)
	}
	return nil, err
}
