package job

import (
	"cmp"
	"context"
	"errors"
	"time"

	"go.uber.org/zap"

	"github.com/dsync-go/dsync/backend"
	"github.com/dsync-go/dsync/internal/engine"
)

// DueWork is the caller's function for a scheduled job.
type DueWork func(ctx context.Context, due time.Time, l *engine.Lease) error

// A runner is one call of Run.
//
// At a due time, every runner queues for the job's key. The first one runs the job. The
// others wait behind it, ready to take over, and then find that nothing is left to do.
type runner struct {
	engine    *engine.Engine
	request   engine.Request
	timetable timetable
	policy    Policy
	work      DueWork

	// cursor is the latest that this runner has read or written, or 0 before its first look.
	cursor int64
}

// Run runs a scheduled job until ctx or the schedule ends.
func Run(ctx context.Context, e *engine.Engine, r engine.Request, next func(time.Time) time.Time, p Policy, work DueWork) error {
	j := &runner{engine: e, request: r, timetable: next, policy: p, work: work}
	for {
		seen, d, err := j.look(ctx)
		switch {
		case err != nil || d.action == finish:
			return err
		case d.action == wait:
			j.sleep(ctx, time.Duration(d.at-seen.clock()))
		default:
			if err := j.takeTurn(ctx); err != nil {
				return err
			}
		}
	}
}

// look reads the job's state and decides. It stores the starting point if there is none.
//
// A runner finds that the store has forgotten the state only when it wakes, just after a due
// time. Starting from the present would drop that due time, so it starts from its own cursor.
func (j *runner) look(ctx context.Context) (reading, decision, error) {
	key := j.request.Key
	seen, err := engine.AskPatiently(ctx, j.engine, j.request, loadState(key))
	for err == nil && seen.state == (state{}) {
		first := state{phase: fresh, cursor: min(cmp.Or(j.cursor, seen.now), seen.now)}
		if _, err = engine.AskPatiently(ctx, j.engine, j.request, swapState(key, state{}, first)); err == nil {
			seen, err = engine.AskPatiently(ctx, j.engine, j.request, loadState(key))
		}
	}
	if err != nil {
		return seen, decision{}, err
	}
	j.cursor = seen.cursor
	latest, next, err := j.timetable.around(ctx, key, seen.cursor, seen.now)
	return seen, j.policy.decide(seen.state, seen.now, latest, next), err
}

// wallCheck is how often a sleeping runner looks at the wall clock.
const wallCheck = 10 * time.Second

// sleep returns once d has passed on the monotonic clock or on the wall clock. The first
// stands still while the machine is suspended. Waking early costs only a read.
func (j *runner) sleep(ctx context.Context, d time.Duration) {
	began := time.Now()
	for left := d; left > 0 && j.engine.Sleep(ctx, min(left, wallCheck)); {
		left = d - max(time.Since(began), time.Since(began.Round(0)))
	}
}

// takeTurn takes the key, and makes at most one try.
func (j *runner) takeTurn(ctx context.Context) error {
	r := j.request
	r.MaxHold = 0 // it starts with the work
	l, err := j.engine.Acquire(ctx, r)
	if err != nil {
		return err
	}
	ran := false
	defer func() {
		if !ran {
			j.engine.ReleaseUnused(ctx, l)
		}
	}()
	started, err := j.start(ctx, l)
	if l.Err() != nil || ctx.Err() != nil { // Run finds out why
		return nil
	}
	if ran = err == nil && started.phase == running; ran {
		l.LimitHold(j.request.MaxHold)
		err, _ = l.Run(func(working context.Context) error { return j.perform(ctx, working, l, started) })
	}
	return err
}

// start records the start of a try under l, if one is due. Otherwise it returns a zero reading.
func (j *runner) start(ctx context.Context, l *engine.Lease) (reading, error) {
	ctx, cancel := engine.Bind(ctx, l)
	defer cancel(nil)
	for {
		seen, d, err := j.look(ctx)
		switch {
		case err != nil || l.Err() != nil || d.action == wait || d.action == finish:
			return reading{}, err
		case seen.phase == running && seen.token == l.Token(): // the reply to the swap below was lost
			return j.sign(ctx, seen), nil
		}
		next := seen
		if next.cursor = d.at; d.action == try {
			next.state = state{phase: running, cursor: d.at, due: d.at, started: seen.now, token: l.Token()}
			if d.at == seen.due {
				next.failures = seen.failures
			}
		}
		switch swapped, err := engine.AskPatiently(ctx, j.engine, j.request, swapState(j.request.Key, seen.state, next.state)); {
		case err != nil:
			return reading{}, err
		case swapped && d.action == try:
			j.cursor = next.cursor
			return j.sign(ctx, next), nil
		case swapped:
			j.log("dsync: skipped a due time of a job, because no replica started it within the catch-up", d.at, zap.Duration("catch_up", j.policy.CatchUp))
		}
	}
}

// sign notes the owner of a try that has started.
func (j *runner) sign(ctx context.Context, started reading) reading {
	ownerNote.write(ctx, j.engine, j.request.Key, started.token, j.engine.Owner)
	return started
}

// perform calls the caller's function, and records its outcome. It returns only errors that
// a retry cannot fix.
func (j *runner) perform(ctx, working context.Context, l *engine.Lease, started reading) error {
	caller := ctx // it ends before working does, which its other children may not
	ctx, _, done := engine.Enclose(ctx)
	defer done()
	// Work that hangs must use up its try before the key is freed.
	stop := context.AfterFunc(working, func() {
		if errors.Is(l.Err(), engine.ErrMaxHold) {
			j.engine.Go(func() { _ = j.end(ctx, started, overdue) }) // if it fails, the try counts as a crash
		}
	})
	defer stop()
	err := j.work(working, moment(started.due), l)
	l.LiftHold() // the time that it takes to record the outcome must not change it, or free the key

	switch lease := l.Err(); {
	case errors.Is(lease, engine.ErrMaxHold):
		return j.end(ctx, started, overdue)
	case err == nil:
		return j.end(ctx, started, succeeded)
	case caller.Err() != nil || errors.Is(lease, engine.ErrLost) || errors.Is(lease, engine.ErrClosed):
		return nil // it was interrupted, and stays running for someone to take over
	default:
		j.log("dsync: a job has failed", started.due, zap.Int("try", started.failures+1), zap.Error(err))
		errNote.write(ctx, j.engine, j.request.Key, started.token, err.Error())
		return j.end(ctx, started, failed)
	}
}

// end records how a try has ended, unless another has started since. That makes it safe even
// after the lease was lost. It retries through an outage and through Shutdown. Once ctx has
// ended, it goes on only for as long as a release would.
func (j *runner) end(ctx context.Context, started reading, how phase) error {
	ended := started.state
	if ended.phase, ended.ended = how, started.clock(); how != succeeded {
		ended.failures++
	}
	trying, giveUp := context.WithCancel(j.engine.Life())
	defer giveUp()
	defer context.AfterFunc(ctx, func() { time.AfterFunc(engine.AnswerTimeout, giveUp) })()
	for retry := j.engine.NewRetry(); trying.Err() == nil; retry.Pause(trying) {
		attempt, cancel := context.WithTimeout(trying, j.engine.CallTimeout())
		s, err := j.engine.AwaitSession(attempt)
		if err == nil {
			_, err = swapState(j.request.Key, started.state, ended)(attempt, s)
			j.engine.CheckExpiry(s, err)
		}
		if cancel(); err == nil {
			return nil
		} else if backend.IsPermanent(err) {
			return engine.StoreError(j.request.Key, err)
		}
	}
	j.log("dsync: could not record the end of a job's run, so it may run again", started.due)
	return nil
}

func (j *runner) log(message string, due int64, fields ...zap.Field) {
	j.engine.LogError(message, append([]zap.Field{zap.String("key", j.request.Key), zap.String("label", j.request.Label), zap.Time("due", moment(due))}, fields...)...)
}
