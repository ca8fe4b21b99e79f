package dsync

import (
	"fmt"
	"os"
	"regexp"
	"time"

	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"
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

type clientConfig struct {
	ttl       time.Duration
	handoff   time.Duration
	namespace string
	owner     string
	log       *zap.Logger
	onLost    func(*Lease, error)
	hook      Hook
}

// WithTTL sets how long the client's claims outlive their last renewal: the
// time that others wait after a crash. With a TTL of 5 s or more, an outage
// shorter than a third of it costs nothing. It must lie between 1 s and 24 h.
// The default is 15 s. If the store grants another TTL, that one counts.
func WithTTL(d time.Duration) ClientOption {
	return func(c *clientConfig) { c.ttl = d }
}

// WithNamespace sets the namespace of the client's keys: 1 to 64 of A-Z, a-z,
// 0-9, _ and -. Namespaces share nothing. The default is "dsync".
func WithNamespace(name string) ClientOption {
	return func(c *clientConfig) { c.namespace = name }
}

// WithOwner sets the name, of at most 256 bytes, that others see on the
// client's claims. It need not be unique. The default is host:pid.
func WithOwner(name string) ClientOption {
	return func(c *clientConfig) { c.owner = name }
}

// WithLogger sets the client's logger. The default writes errors only, such as
// a lost lease, to standard error.
func WithLogger(log *zap.Logger) ClientOption {
	return func(c *clientConfig) { c.log = log }
}

// WithHandoff sets for how long after a grant an exclusive lease may pass, on
// release, straight to the next goroutine of the same client without a visit to
// the store. That makes a hot key fast, and delays other clients by at most d
// plus one critical section each turn. The default is 5 ms; 0 turns it off.
func WithHandoff(d time.Duration) ClientOption {
	return func(c *clientConfig) { c.handoff = d }
}

// WithOnLost has f called with each lease that is lost, and why. Each call is
// made on a goroutine of its own, which nothing waits for: f may block, release
// the lease or close the client.
func WithOnLost(f func(*Lease, error)) ClientOption {
	return func(c *clientConfig) { c.onLost = f }
}

// WithHook has the client report its waits, leases and failed renewals to h.
func WithHook(h Hook) ClientOption {
	return func(c *clientConfig) { c.hook = h }
}

func newClientConfig(opts []ClientOption) (clientConfig, error) {
	host, _ := os.Hostname() // the pid alone will do
	c := clientConfig{
		ttl:       15 * time.Second,
		handoff:   5 * time.Millisecond,
		namespace: "dsync",
		owner:     fmt.Sprintf("%s:%d", host, os.Getpid()),
	}
	for _, opt := range opts {
		opt(&c)
	}
	if c.log == nil {
		encoder := zapcore.NewConsoleEncoder(zap.NewDevelopmentEncoderConfig())
		c.log = zap.New(zapcore.NewCore(encoder, zapcore.Lock(os.Stderr), zap.ErrorLevel))
	}
	switch {
	case c.ttl < time.Second || c.ttl > maxTTL:
		return c, fmt.Errorf("%w: the TTL is %v, and must be from 1s to 24h", ErrInvalid, c.ttl)
	case c.handoff < 0:
		return c, fmt.Errorf("%w: the hand-off time is %v; use 0 to turn it off", ErrInvalid, c.handoff)
	case !validNamespace.MatchString(c.namespace):
		return c, fmt.Errorf("%w: namespace %.70q must be 1 to 64 of A-Z a-z 0-9 _ -", ErrInvalid, c.namespace)
	case len(c.owner) > maxOwner:
		return c, fmt.Errorf("%w: the owner has %d bytes, and may have %d", ErrInvalid, len(c.owner), maxOwner)
	}
	return c, nil
}

// An Option configures a primitive.
type Option func(*target)

// WithMaxWait bounds how long Acquire, Do and their like wait for a grant
// before they return [ErrBusy]. It does not bound the work, and Lock and RLock
// ignore it. With d <= 0 they do not wait for a holder at all.
func WithMaxWait(d time.Duration) Option {
	return func(t *target) { t.maxWait, t.impatient = max(d, 0), true }
}

// WithLabel names a primitive in logs and metrics. Unlike its key, the label
// should be one of a few, such as "stock" for all keys "stock/<item>".
func WithLabel(label string) Option {
	return func(t *target) { t.label = label }
}

// WithRetention has a [Once] forget a success after d, which may be up to ten
// years. The default, 0, is never. Other primitives ignore it.
func WithRetention(d time.Duration) Option {
	return func(t *target) { t.retention = d }
}
