package backendtest

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/dsync-go/dsync"
)

// A schedule is a function as a [dsync.Schedule].
type schedule func(time.Time) time.Time

func (s schedule) Next(t time.Time) time.Time { return s(t) }

// every is like cron's @every: its due times depend on where it starts.
func every(d time.Duration) schedule {
	return func(t time.Time) time.Time { return t.Add(d) }
}

// dueAt returns the schedule that has only these due times, which are in order.
func dueAt(times ...time.Time) schedule {
	return func(t time.Time) time.Time {
		if i := slices.IndexFunc(times, t.Before); i >= 0 {
			return times[i]
		}
		return time.Time{}
	}
}

func (c *client) job(s dsync.Schedule, opts ...dsync.Option) *dsync.Job {
	return dsync.NewJob(c.Client, key, s, opts...)
}

// A crew is the replicas of the job on key. It records their tries, and fails the test if
// one is early, overlaps another whose lease is valid, or has a token out of order.
//
// Its times are whole seconds since it was made.
type crew struct {
	e      *env
	origin time.Time
	opts   []dsync.Option

	// These are set before the first replica starts.
	schedule schedule
	script   []jobStep // what each try does in turn; later tries succeed at once

	mu    sync.Mutex // guards calls, and their field returned
	calls []*jobCall
}

// A jobStep is the work of one try.
type jobStep func(context.Context) error

// A jobTry is a due time, and the second in which a try of it began.
type jobTry struct{ due, began int }

// A jobCall is one call of a replica's function.
type jobCall struct {
	jobTry
	replica  *replica
	lease    *dsync.Lease
	returned bool
}

// A replica is one call of Run.
type replica struct {
	*client
	cancel context.CancelFunc
	result <-chan error
}

func failAtOnce(context.Context) error { return errWork }

func untilStopped(ctx context.Context) error {
	<-ctx.Done()
	return ctx.Err()
}

// takes returns work that goes on for some seconds, unless its context ends.
func takes(seconds int) jobStep {
	return func(ctx context.Context) error {
		select {
		case <-time.After(time.Duration(seconds) * time.Second):
		case <-ctx.Done():
		}
		return ctx.Err()
	}
}

// crew returns a crew whose job is due every ten seconds.
func (e *env) crew(opts ...dsync.Option) *crew {
	e.needCounts()
	if e.store.FakeClock {
		var cancel context.CancelFunc
		e.ctx, cancel = context.WithTimeout(e.Context(), time.Hour)
		e.Cleanup(cancel)
	}
	return &crew{e: e, origin: time.Now(), opts: opts, schedule: every(10 * time.Second)}
}

func (c *crew) at(second int) time.Time {
	return c.origin.Add(time.Duration(second) * time.Second).UTC()
}

func (c *crew) second(t time.Time) int { return int(t.Sub(c.origin) / time.Second) }

// dueAt gives the job only these due times.
func (c *crew) dueAt(seconds ...int) {
	var times []time.Time
	for _, s := range seconds {
		times = append(times, c.at(s))
	}
	c.schedule = dueAt(times...)
}

func (c *crew) start(opts ...dsync.ClientOption) *replica {
	client := c.e.client(opts...)
	return c.run(client, client.job(c.schedule, c.opts...))
}

func (c *crew) run(client *client, j *dsync.Job) *replica {
	ctx, cancel := context.WithCancel(c.e.ctx)
	r, returned := &replica{client: client, cancel: cancel}, make(chan struct{})
	r.result = spawn(func() error {
		defer close(returned)
		return j.Run(ctx, func(ctx context.Context, due time.Time, l *dsync.Lease) error {
			return c.try(ctx, r, due, l)
		})
	})
	c.e.Cleanup(func() {
		client.heal()
		cancel()
		receive(c.e, "Run to return", returned)
	})
	return r
}

func (c *crew) try(ctx context.Context, r *replica, due time.Time, l *dsync.Lease) error {
	if early := time.Until(due); early > 0 {
		c.e.Errorf("a try began %v early", early)
	}
	call := &jobCall{jobTry: jobTry{c.second(due), c.second(time.Now())}, replica: r, lease: l}
	c.mu.Lock()
	for _, old := range c.calls {
		if !old.returned && old.lease.Err() == nil {
			c.e.Errorf("try %+v began during try %+v", call.jobTry, old.jobTry)
		}
		if old.lease.Token() >= l.Token() {
			c.e.Errorf("token %d came after token %d", l.Token(), old.lease.Token())
		}
	}
	n := len(c.calls)
	c.calls = append(c.calls, call)
	c.mu.Unlock()
	defer func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		call.returned = true
	}()
	if n < len(c.script) {
		return c.script[n](ctx)
	}
	return nil
}

func (c *crew) history() []*jobCall {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Clone(c.calls)
}

// call waits for the try with index i to begin.
func (c *crew) call(i int) *jobCall {
	c.e.Helper()
	c.e.await("a try", func() bool { return len(c.history()) > i })
	return c.history()[i]
}

// until sleeps until a second begins. It is for the fake clock.
func (c *crew) until(second int) { time.Sleep(time.Until(c.at(second))) }

// triedBy checks all the tries that begin up to a second. It is for the fake clock.
func (c *crew) triedBy(second int, want []jobTry) {
	c.e.Helper()
	c.until(second)
	var got []jobTry
	for _, call := range c.history() {
		got = append(got, call.jobTry)
	}
	if !slices.Equal(got, want) {
		c.e.Fatalf("by second %d the tries were %+v, want %+v", second, got, want)
	}
}

func (c *crew) stop(r *replica) {
	c.e.Helper()
	r.cancel()
	c.e.is(receive(c.e, "Run to return", r.result), context.Canceled)
}

// finishes checks that Run returns nil on each replica.
func (c *crew) finishes(replicas ...*replica) {
	c.e.Helper()
	for _, r := range replicas {
		c.e.ok(receive(c.e, "Run to return", r.result))
	}
}

// last asks for the latest try, on a client that runs nothing and has no schedule.
func (c *crew) last() dsync.JobRun {
	c.e.Helper()
	if c.e.onlooker == nil {
		c.e.onlooker = c.e.client()
	}
	run, err := c.e.onlooker.job(nil).Last(c.e.ctx)
	c.e.ok(err)
	return run
}
