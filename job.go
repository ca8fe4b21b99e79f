package dsync

import (
	"context"
	"fmt"
	"time"

	"github.com/dsync-go/dsync/internal/engine"
	"github.com/dsync-go/dsync/internal/job"
	"github.com/dsync-go/dsync/internal/nilcheck"
)

// A Schedule says when a [Job] is due. Package cron makes one from a crontab line, and
// the schedules of other libraries, such as robfig/cron, work too.
type Schedule interface {
	// Next returns the first due time after t, or the zero Time if there is none. It must
	// give the same answer on every replica. A Job passes t in UTC.
	Next(t time.Time) time.Time
}

// A Job runs a function at each due time of a schedule, once across the fleet. Every
// replica calls Run. The job holds its key while it runs, as a [Mutex] on that key would.
//
// A Job uses the store's clock. On etcd, ZooKeeper and Kubernetes, each replica uses
// its own clock instead.
//
// A Job must be made by [NewJob], and is safe for concurrent use.
type Job struct {
	target
	schedule Schedule
}

// A JobRun is the latest try of a [Job]. Its times are in UTC.
type JobRun struct {
	Due, Started time.Time
	Ended        time.Time // zero while it runs, and after a crash until another replica takes over

	// Owner is the replica's [WithOwner] name, and Err is the text of its error. Both are
	// cut to 100 bytes. Owner may be missing after a crash. Err is empty unless the try
	// has failed.
	Owner, Err string
}

// NewJob returns the Job for key. It does no I/O and there is nothing to close. It takes
// [WithCatchUp], [WithJobRetries] and [WithMaxHold].
func NewJob(c *Client, key string, s Schedule, opts ...Option) *Job {
	j := &Job{schedule: s}
	j.policy.CatchUp = time.Minute
	j.init(c, "job", key, opts)
	return j
}

// Run calls f for each due time that no other replica has taken, until ctx ends. A due
// time is tried until one success is recorded or its retries are spent, so f must be
// idempotent. The first Run on a key starts the schedule, and earlier times never run.
//
// A try counts as failed if f returns an error, which is logged, or if it runs past
// [WithMaxHold]. A try does not count if the replica crashes, or if f returns an error
// after ctx has ended or the lease was lost. Another replica then takes over. So f
// should return an error, not nil, when it stops early. Leave the release to Run: if f
// releases its lease, another replica may take that for a crash.
//
// Runs overlap only after a lost lease. If several due times pass during a run or an
// outage, only the latest one runs. A new due time also cancels the retries of an
// earlier one.
//
// Run retries through outages. It returns nil when the schedule has no more due times,
// and an error when ctx ends, the client shuts down, or a retry cannot help.
func (j *Job) Run(ctx context.Context, f func(ctx context.Context, due time.Time, l *Lease) error) error {
	if err := j.check(); err != nil {
		return err
	}
	switch p := j.policy; {
	case nilcheck.Is(j.schedule):
		return fmt.Errorf("%w: key %.40q: the schedule is nil", ErrInvalid, j.key)
	case p.CatchUp < 0:
		return fmt.Errorf("%w: key %.40q: the catch-up is %v, and must not be negative", ErrInvalid, j.key, p.CatchUp)
	case p.Retries < 0 || p.Retries > job.MaxRetries || p.Pause < 0 || p.Pause > engine.MaxSpan:
		return fmt.Errorf("%w: key %.40q: there may be 0 to %d retries, with a pause from 0 to ten years", ErrInvalid, j.key, job.MaxRetries)
	}
	r := j.patientRequest(engine.Exclusive)
	r.MaxHold = j.maxHold
	return job.Run(ctx, j.client.engine, r, j.schedule.Next, j.policy, func(ctx context.Context, due time.Time, l *engine.Lease) error {
		return f(ctx, due, public(l))
	})
}

// Last asks the store for the latest try, on any replica. It returns the zero JobRun if
// there has been none. It does not use the schedule, which may be nil.
func (j *Job) Last(ctx context.Context) (JobRun, error) {
	if err := j.check(); err != nil {
		return JobRun{}, err
	}
	run, err := job.Last(ctx, j.client.engine, j.key)
	return JobRun(run), err
}

// WithCatchUp sets how late a [Job] may start the first try of a due time. A due time that
// no replica starts by then is skipped, and that is logged. The time counts from the due
// time or from the end of the previous run, whichever is later.
//
// The default is one minute. Starting always takes a moment, so 0 means one second.
func WithCatchUp(d time.Duration) Option {
	return func(t *target) {
		if t.policy.CatchUp = d; d == 0 {
			t.policy.CatchUp = time.Second
		}
	}
}

// WithJobRetries has a [Job] try a due time up to n more times after a failure, each after
// pause. Any replica may make the retry. The default is none.
func WithJobRetries(n int, pause time.Duration) Option {
	return func(t *target) { t.policy.Retries, t.policy.Pause = n, pause }
}
