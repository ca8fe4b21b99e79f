package dsync

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/dsync-go/dsync/backend"
)

// A job is work that runs under a lease until its mark shows that it is done.
type job struct {
	target
	mark  cell
	keep  time.Duration
	begin func(reading) // if set, sees each reading made before the work
	done  func(reading) bool
	next  func(reading) int64 // the mark of a run that has just succeeded
}

func (j job) do(ctx context.Context, fn func(context.Context, *Lease) error) (ran bool, err error) {
	if err := j.check(); err != nil {
		return false, err
	}
	if done, err := j.look(ctx); err != nil || done {
		return false, err
	}
	for {
		began := time.Now()
		l, err := j.acquire(ctx, exclusive)
		if err != nil {
			return false, err
		}
		j.spend(began)
		holding, stop := context.WithCancelCause(ctx)
		l.bind(stop)
		done, err := j.look(holding)
		stop(nil)
		lapsed := l.Err() != nil
		if err == nil && !done && !lapsed {
			return true, joinErrors(l.run(func(work context.Context, l *Lease) error {
				if err := fn(work, l); err != nil {
					return err
				}
				return j.record(ctx, l)
			}))
		}
		if j.client.abandon(ctx, l); done || !lapsed {
			return false, err
		}
	}
}

func (j *job) look(ctx context.Context) (done bool, _ error) {
	r, err := j.read(ctx, j.mark)
	if err == nil && j.begin != nil {
		j.begin(r)
	}
	return err == nil && j.done(r), err
}

// record marks a success. It tries for as long as l lasts, Shutdown or not, but
// once ctx has ended only for as long as a release would.
func (j *job) record(ctx context.Context, l *Lease) error {
	c := j.client
	trying, cancel := context.WithCancel(c.life)
	defer cancel()
	defer context.AfterFunc(ctx, func() { context.AfterFunc(c.patience.context(), cancel) })()

	var trouble error
	for retry := newBackoff(c.ttl); l.fate() == nil; retry.wait(trying) {
		if trying.Err() != nil {
			return keyError(ErrUnavailable, j.key, fmt.Errorf("the run succeeded, but could not be recorded: %w", cmp.Or(trouble, errNoAnswer)))
		}
		attempt, cancel := context.WithTimeout(trying, answerTimeout)
		r, err := j.mark.load(attempt, l.claim.session)
		recorded := err == nil && j.done(r) // by an attempt whose reply was lost
		if err == nil && !recorded {
			recorded, err = j.mark.swap(attempt, l.claim.session, r.at, j.next(r), j.keep)
		}
		cancel()
		if recorded {
			return nil
		}
		if trouble = err; backend.IsPermanent(err) {
			return storeError(j.key, err)
		}
	}
	return nil // the caller reports the loss
}
