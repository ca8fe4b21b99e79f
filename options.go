package dsync

import (
	"fmt"
	"log/slog"
	"os"
	"regexp"
	"time"

	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"

	"github.com/dsync-go/dsync/internal/engine"
	"github.com/dsync-go/dsync/internal/slogcore"
)

const (
	maxKey   = 512
	maxValue = 4 << 10
	maxOwner = 256
	maxTTL   = 24 * time.Hour
)

var validNamespace = regexp.MustCompile(`^[A-Za-z0-9_-]{1,64}$`)

// A ClientOption configures a [Client].
type ClientOption func(*clientConfig)

type clientConfig engine.Config

// WithTTL sets how long the store keeps the client's claims after their last
// renewal. Others wait that long for a client that has crashed. With a TTL of 5 s
// or more, an outage shorter than a third of the TTL loses no lease.
//
// The TTL must be from 1 s to 24 h, and the default is 15 s. If the store grants
// a different TTL, the client uses that.
func WithTTL(d time.Duration) ClientOption {
	return func(c *clientConfig) { c.TTL = d }
}

// WithNamespace sets the namespace of the client's keys: 1 to 64 of A-Z, a-z,
// 0-9, _ and -. Namespaces share nothing. The default is "dsync".
func WithNamespace(name string) ClientOption {
	return func(c *clientConfig) { c.Namespace = name }
}

// WithOwner sets the name, of at most 256 bytes, that others see on the
// client's claims. It need not be unique. The default is host:pid.
func WithOwner(name string) ClientOption {
	return func(c *clientConfig) { c.Owner = name }
}

// WithLogger sets the client's logger. The default writes errors only, such as
// a lost lease, to standard error. A nil logger restores the default.
func WithLogger(log *zap.Logger) ClientOption {
	return func(c *clientConfig) { c.Log = log }
}

// WithSlog is [WithLogger] for a logger of log/slog. The later of the two options
// counts. Records keep their level, and attributes their type, so an error is still
// an error. A handler that blocks or panics harms no lease.
func WithSlog(log *slog.Logger) ClientOption {
	if log == nil {
		return WithLogger(nil)
	}
	return WithLogger(zap.New(slogcore.New(log.Handler())))
}

// WithHandoff sets how long a client may pass a lock between its own goroutines.
// For d after the store grants an exclusive claim, a release hands it straight to
// the next waiter in the same client, with no request to the store.
//
// That makes a hot key fast. Each time, it delays other clients by at most d plus
// one critical section. The default is 5 ms, and 0 turns it off.
func WithHandoff(d time.Duration) ClientOption {
	return func(c *clientConfig) { c.Handoff = d }
}

// WithOnLost has f called with each lease that is lost, and the reason. Each call
// runs on a goroutine of its own, which nothing waits for. So f may block, release
// the lease or close the client. If f panics, the program ends, as it does for any
// goroutine.
func WithOnLost(f func(*Lease, error)) ClientOption {
	return func(c *clientConfig) {
		if c.OnLost = nil; f != nil {
			c.OnLost = func(l *engine.Lease, err error) { f(public(l), err) }
		}
	}
}

// WithHook has the client report its waits, leases and failed renewals to h.
func WithHook(h Hook) ClientOption {
	return func(c *clientConfig) { c.Hook = h.forEngine() }
}

// configure applies the options to the defaults, and checks the result.
func configure(opts []ClientOption) (engine.Config, error) {
	host, _ := os.Hostname() // the pid alone will do
	c := engine.Config{
		TTL:       15 * time.Second,
		Handoff:   5 * time.Millisecond,
		Namespace: "dsync",
		Owner:     fmt.Sprintf("%s:%d", host, os.Getpid()),
		NewLease:  newLease,
	}
	for _, opt := range opts {
		opt((*clientConfig)(&c))
	}
	if c.Log == nil {
		encoder := zapcore.NewConsoleEncoder(zap.NewDevelopmentEncoderConfig())
		c.Log = zap.New(zapcore.NewCore(encoder, zapcore.Lock(os.Stderr), zap.ErrorLevel))
	}
	switch {
	case c.TTL < time.Second || c.TTL > maxTTL:
		return c, fmt.Errorf("%w: the TTL is %v, and must be from 1s to 24h", ErrInvalid, c.TTL)
	case c.Handoff < 0:
		return c, fmt.Errorf("%w: the hand-off time is %v; use 0 to turn it off", ErrInvalid, c.Handoff)
	case !validNamespace.MatchString(c.Namespace):
		return c, fmt.Errorf("%w: namespace %.70q must be 1 to 64 of A-Z a-z 0-9 _ -", ErrInvalid, c.Namespace)
	case len(c.Owner) > maxOwner:
		return c, fmt.Errorf("%w: the owner has %d bytes, and may have %d", ErrInvalid, len(c.Owner), maxOwner)
	}
	return c, nil
}

// An Option configures a primitive.
type Option func(*target)

// WithMaxWait limits how long calls such as Acquire and Do wait for other holders
// before they return [ErrBusy]. With d <= 0 they do not wait for a holder at all.
// It does not limit the work, and Lock and RLock ignore it.
//
// A call may take a few round trips longer than d to hear the store's first
// answer. A free key is thus granted however short d is. If the store does not
// answer, the error also matches [ErrUnavailable].
func WithMaxWait(d time.Duration) Option {
	return func(t *target) { t.maxWait, t.impatient = max(d, 0), true }
}

// WithMaxHold limits how long a lease may be held, for work that can hang. The time
// runs from when the caller gets the lease. When it is up, the lease is lost: its
// context ends with [ErrLost] and [ErrMaxHold]. The key is freed a tenth of the TTL later,
// even if the work goes on. From then on only fencing keeps the work from doing harm.
//
// With d <= 0 there is no limit, which is the default. Lock, RLock and their Try
// methods ignore it, since their callers cannot be told.
func WithMaxHold(d time.Duration) Option {
	return func(t *target) { t.maxHold = max(d, 0) }
}

// WithPriority ranks a candidate of an [Election] against the others that have a
// priority. The highest leads, and equals take turns in order of arrival.
//
// When a higher candidate arrives, the leader's context ends with [ErrPreempted]. Its
// lease is renewed until it is released, and then the higher candidate leads. A
// candidate with no priority never preempts a leader, and is never preempted.
func WithPriority(p int) Option {
	return func(t *target) { t.priority, t.ranked = p, true }
}

// WithRebalanceDelay makes [Shards] wait for d before it gives the shards of a worker
// that has left to other workers. If a worker with the same [WithOwner] name joins in
// that time, it gets them, so a restart moves no other shard. The default, 0, shares
// them out at once.
//
// Only the workers that saw it leave will wait. Give all workers the same delay.
func WithRebalanceDelay(d time.Duration) Option {
	return func(t *target) { t.delay = max(d, 0) }
}

// WithLabel names a primitive in logs and metrics. Use only a few different
// labels, such as "stock" for all the keys "stock/<item>".
func WithLabel(label string) Option {
	return func(t *target) { t.label = label }
}

// WithRetention has a [Once] forget a success after d, which may be up to ten
// years. A [Latch] keeps its parts for at least d after the last Done, and forgets them
// some time later. The default, 0, is never. Other primitives ignore it.
func WithRetention(d time.Duration) Option {
	return func(t *target) { t.retention = d }
}
