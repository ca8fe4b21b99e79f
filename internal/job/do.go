// Package job runs work under a lease until a mark in the store shows that it
// has succeeded. This file has what Once and Periodic share. A scheduled Job starts
// at runner.go, and decide.go has its rules.
package job

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/dsync-go/dsync/backend"
	"github.com/dsync-go/dsync/internal/engine"
)

// Work is the caller's function.
type Work func(context.Context, *engine.Lease) error

// A rule says what the mark of one kind of job means.
type rule interface {
	// due reads the mark, and reports whether the work still has to run.
	due(read func() (engine.Reading, error)) (bool, error)

	// record makes one attempt to mark a success, and reports whether it is marked.
	record(context.Context, *engine.Session) (bool, error)
}

// A job is one call of Do.
type job struct {
	engine  *engine.Engine
	request engine.Request
	mark    engine.Cell
	rule    rule
}

// do reports whether it called work.
func (j job) do(ctx context.Context, work Work) (ran bool, err error) {
	j.request.Began = time.Now()
	again, err := j.dueListed(ctx)
	for again && err == nil {
		ran, again, err = j.try(ctx, work)
	}
	return ran, err
}

// dueListed is due for a call that is not yet in the queue of its key.
func (j job) dueListed(ctx context.Context) (bool, error) {
	defer j.engine.ListWait(j.request)()
	return j.due(ctx)
}

func (j job) due(ctx context.Context) (bool, error) {
	return j.rule.due(func() (engine.Reading, error) {
		return engine.AskPatiently(ctx, j.engine, j.request, j.mark.Load)
	})
}

// try takes the lease, and runs work if that is still due. It asks to be called
// again if the lease ended before the work could start.
func (j job) try(ctx context.Context, work Work) (ran, again bool, err error) {
	r := j.request
	r.MaxHold = 0 // it starts with the work
	l, err := j.engine.Acquire(ctx, r)
	if err != nil {
		return false, false, err
	}
	defer func() {
		if !ran {
			j.engine.ReleaseUnused(ctx, l)
		}
	}()
	holding, cancel := engine.Bind(ctx, l)
	defer cancel(nil)
	switch due, err := j.due(holding); {
	case err == nil && !due:
		return false, false, nil
	case l.Err() != nil:
		return false, true, nil
	case err != nil:
		return false, false, err
	}
	ran = true
	l.LimitHold(j.request.MaxHold)
	return true, false, engine.JoinErrors(l.Run(func(working context.Context) error {
		if err := work(working, l); err != nil {
			return err
		}
		return j.record(ctx, l)
	}))
}

// record marks a success. It retries for as long as l is held, even during
// Shutdown. Once ctx has ended, it goes on only for as long as a release would.
func (j job) record(ctx context.Context, l *engine.Lease) error {
	trying, giveUp := context.WithCancelCause(j.engine.Life())
	defer giveUp(nil)
	defer context.AfterFunc(ctx, func() {
		// The store is judged before the request in flight is cancelled, which says nothing about it.
		time.AfterFunc(engine.AnswerTimeout, func() { giveUp(j.engine.Trouble()) })
	})()

	for retry := j.engine.NewRetry(); ; retry.Pause(trying) {
		switch released, lost := l.Status(); {
		case lost != nil:
			return lost
		case released:
			return engine.KeyError(engine.ErrReleased, j.request.Key,
				errors.New("the function released its own lease, so its success was not recorded; leave the release to Do"))
		case trying.Err() != nil:
			return j.unrecorded(ctx, context.Cause(trying))
		}
		attempt, cancel := context.WithTimeout(trying, j.engine.CallTimeout())
		recorded, err := j.rule.record(attempt, l.Session())
		cancel()
		if recorded {
			return nil
		}
		if backend.IsPermanent(err) {
			return engine.StoreError(j.request.Key, err)
		}
	}
}

// unrecorded returns the error of a success that record has given up on. trouble is
// context.Canceled if the store was answering, and recording just took too long.
func (j job) unrecorded(ctx context.Context, trouble error) error {
	const what = "the run succeeded, but may not have been recorded"
	switch key := j.request.Key; {
	case j.engine.Life().Err() != nil:
		return engine.KeyError(engine.ErrClosed, key, errors.New(what))
	case errors.Is(trouble, context.Canceled):
		return fmt.Errorf("dsync: key %q: %s: %w", key, what, ctx.Err())
	default:
		return fmt.Errorf("%w: %w", engine.KeyError(engine.ErrUnavailable, key, fmt.Errorf("%s: %w", what, trouble)), ctx.Err())
	}
}
