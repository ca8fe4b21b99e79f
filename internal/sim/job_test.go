package sim

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/dsync-go/dsync"
)

const jobKey = "job"

// A job is a Job and its replicas. Faults strike near due times and during tries,
// because an idle job hardly notices them.
type job struct {
	w                       *world
	dice                    *dice
	size                    int // how many replicas run at once
	period                  time.Duration
	aligned                 bool // due times are multiples of the period, and otherwise it is like @every
	catchUp, pause, maxHold time.Duration
	retries                 int
	running                 sync.WaitGroup
	joining                 sync.Mutex // guards the making of clients

	// The world's mutex guards the rest.
	replicas []*replica
	tries    []*try
}

// A replica is a client that calls Run once.
type replica struct {
	*client
	began time.Duration
	stop  func() // ends Run in one of three ways, and sets the client's stopAt
}

// A try is one call of the job's function.
type try struct {
	*replica
	lease        *dsync.Lease
	due          time.Time
	began, ended time.Duration
	err          error // that it returned
	leaseErr     error // when it returned
	stopped      bool  // its replica had been stopped by then
}

func (t *try) String() string {
	return fmt.Sprintf("the try of %v by %s at %v", t.due.Format(time.StampMilli), t.name, t.began)
}

func newJob(w *world) *job {
	d := w.dice.fork()
	j := &job{w: w, dice: d, size: pick(d, 1, 2, 3), period: 30 * w.ttl, aligned: d.oneIn(2), retries: pick(d, 0, 1, 2)}
	j.catchUp, j.pause = pick(d, w.ttl, j.period*2/3, 3*j.period), pick(d, 0, w.ttl, j.period/3)
	j.maxHold = pick(d, 0, w.ttl/2, 3*w.ttl)
	switch w.length = 12 * j.period; w.script {
	case longJob:
		w.length = 14 * 24 * time.Hour
	case crowdedJob:
		j.size, j.period, j.catchUp, w.length = 100, time.Minute, time.Minute, 150*time.Second
	}
	return j
}

// Next implements [dsync.Schedule].
func (j *job) Next(t time.Time) time.Time {
	if j.aligned {
		t = t.Truncate(j.period)
	}
	return t.Add(j.period)
}

func (j *job) live() {
	w, d := j.w, j.dice
	watcher := dsync.NewJob(w.addClient(false).Client, jobKey, nil)
	j.running.Go(func() {
		for w.now() < w.length {
			j.askLast(watcher)
			time.Sleep(d.upTo(j.period / 4))
		}
	})
	for range j.size {
		j.running.Go(j.keepReplica)
	}
	time.Sleep(2 * w.ttl)
	for _, due := range j.dueTimes() {
		w.sleepUntil(j.when(due) - w.skew + d.upTo(time.Second) - 500*ms)
		var replicas []*replica
		w.locked(func() { replicas = slices.Clone(j.replicas) })
		switch d.below(8) {
		case 0:
			j.disturb(pick(d, replicas...))
		case 1:
			j.disturb(replicas...)
		}
	}
	j.running.Wait()
	w.afterwards(j.check)
}

// disturb starts a fault on the links of these replicas.
func (j *job) disturb(replicas ...*replica) {
	w, d := j.w, j.dice
	from := w.now() + d.upTo(pick(d, ms, 300*ms))
	f := fault{span{from, from + d.upTo(pick(d, 3*time.Second, w.ttl/2, 2*w.ttl))}, pick(d, silent, deaf, refused, late, lossy)}
	w.locked(func() {
		for _, r := range replicas {
			if r.stopAt == never && !w.large {
				r.link.faults = append(r.link.faults, f)
			}
		}
	})
}

// keepReplica runs one replica after another until the world's time is up.
func (j *job) keepReplica() {
	w, d := j.w, j.dice
	for time.Sleep(d.upTo(w.ttl)); w.now() < w.length; time.Sleep(d.upTo(pick(d, w.ttl, w.ttl, 2*j.period))) {
		j.joining.Lock()
		r := &replica{client: w.addClient(false), began: w.now()}
		j.joining.Unlock()
		r.calls = []*call{{began: r.began, over: never}} // so that Shutdown does not count it as idle
		ctx, cancel := context.WithCancel(background)
		r.stop = sync.OnceFunc(func() {
			w.locked(func() { r.stopAt = w.now() })
			switch d.below(3) {
			case 0:
				r.note(jobKey, "crashes")
				w.locked(func() { r.link.faults = append(r.link.faults, fault{span{w.now(), never}, silent}) })
				j.running.Go(func() { r.shutdown(0) })
			case 1:
				j.running.Go(func() { r.shutdown(pick(d, 0, time.Second, 2*w.ttl)) })
			default:
				r.note(jobKey, "ends the context of Run")
				cancel()
			}
		})
		w.locked(func() { j.replicas = append(j.replicas, r) })
		last := time.AfterFunc(w.length-w.now(), r.stop)
		opts := []dsync.Option{dsync.WithCatchUp(j.catchUp), dsync.WithJobRetries(j.retries, j.pause)}
		if j.maxHold > 0 {
			opts = append(opts, dsync.WithMaxHold(j.maxHold))
		}
		err := dsync.NewJob(r.Client, jobKey, j, opts...).Run(ctx, func(ctx context.Context, due time.Time, l *dsync.Lease) error {
			return j.work(ctx, &try{replica: r, lease: l, due: due, began: w.now(), ended: never})
		})
		var stopped bool
		w.locked(func() { stopped = r.stopAt != never })
		if !stopped || !errors.Is(err, context.Canceled) && !errors.Is(err, dsync.ErrClosed) {
			j.fail(jobKept, w.now(), "Run returned %v on %s", err, r)
		}
		last.Stop()
		cancel()
		_ = r.Close()
	}
}

func (j *job) work(ctx context.Context, t *try) (err error) {
	w, d := j.w, j.dice
	t.note(jobKey, "begins %v", t)
	j.begin(t)
	defer func() {
		leaseErr := t.lease.Err()
		w.locked(func() { t.ended, t.err, t.leaseErr, t.stopped = w.now(), err, leaseErr, t.stopAt != never })
		t.note(jobKey, "returns %v, and its lease has %v", err, leaseErr)
	}()
	length := d.upTo(pick(d, ms, ms, time.Second, w.ttl/2, w.ttl/2, 4*w.ttl))
	if w.large {
		time.Sleep(time.Second)
		return nil
	}
	switch d.below(12) {
	case 0:
		length = d.upTo(j.period * 5 / 2) // an overrun
	case 1, 2:
		t.stop()
	case 3:
		j.disturb(t.replica)
	case 4, 5:
		defer j.disturb(t.replica)
	}
	if hangs := d.oneIn(3); hangs {
		time.Sleep(length)
	} else if !sleep(ctx, length) {
		return context.Cause(ctx)
	}
	return pick(d, nil, nil, fmt.Errorf("%w at %v", errWork, t.began))
}

// begin records a try, and checks that any other has lost its lease.
func (j *job) begin(t *try) {
	var others []*try
	j.w.locked(func() {
		others = filter(j.tries, func(o *try) bool { return o.ended == never && o.graceEnds > t.began })
		j.tries = append(j.tries, t)
	})
	for _, o := range others {
		// A lease that Shutdown has ended does not say whether it was lost afterwards.
		var cutOff bool
		j.w.locked(func() {
			cutOff = o.closing != never && (!o.link.healthy(o.began, t.began) || j.overdue(o, t.began))
		})
		if !errors.Is(o.lease.Err(), dsync.ErrLost) && !cutOff {
			j.fail(jobAlone, t.began, "%v overlaps %v, which still has its lease", t, o)
		}
	}
}

// overdue reports whether WithMaxHold had ended t's lease by that time.
func (j *job) overdue(t *try, at time.Duration) bool { return j.maxHold > 0 && at >= t.began+j.maxHold }

func (j *job) fail(p promise, at time.Duration, format string, args ...any) {
	j.w.fail(p, at, nil, jobKey, "%s (%d replicas, period %v, catch-up %v, %d retries after %v, max hold %v)",
		fmt.Sprintf(format, args...), j.size, j.period, j.catchUp, j.retries, j.pause, j.maxHold)
}

// when returns the world's time at which the store's clock, or else the slowest replica's, shows t.
func (j *job) when(t time.Time) time.Duration {
	if j.w.clockless {
		return t.Sub(j.w.start)
	}
	return t.Sub(j.w.start) - j.w.offset
}

// dueTimes follows the schedule from the starting point in the store to the world's end.
func (j *job) dueTimes() (list []time.Time) {
	var origin int64
	j.w.locked(func() { origin = j.w.server.jobStates[0].cursor })
	for due := j.Next(time.Unix(0, origin)); j.when(due) < j.w.length; due = j.Next(due) {
		list = append(list, due)
	}
	return list
}
