package dsync

import (
	"context"
	"fmt"
	"time"

	"github.com/dsync-go/dsync/internal/engine"
	"github.com/dsync-go/dsync/internal/job"
)

// A target is what every primitive is made of: a key on a client.
type target struct {
	client    *Client
	primitive string
	key       string
	retention time.Duration
	label     string
	maxWait   time.Duration
	impatient bool // maxWait is set
	maxHold   time.Duration
	priority  int
	ranked    bool          // priority is set
	delay     time.Duration // before a leaver's shards move
	policy    job.Policy
}

func (t *target) init(c *Client, primitive, key string, opts []Option) {
	t.client, t.primitive, t.key = c, primitive, key
	for _, opt := range opts {
		opt(t)
	}
}

// request describes a call that begins now, and wants a claim of shape s.
func (t *target) request(s engine.Shape) engine.Request {
	r := t.patientRequest(s)
	r.MaxHold = t.maxHold
	if t.impatient && t.maxWait == 0 {
		r.Try = true
	}
	if t.impatient && !r.Try {
		r.By = time.Now().Add(t.maxWait)
	}
	return r
}

func (t *target) acquire(ctx context.Context, s engine.Shape) (*Lease, error) {
	if err := t.check(); err != nil {
		return nil, err
	}
	l, err := t.client.engine.Acquire(ctx, t.request(s))
	return public(l), err
}

func (t *target) do(ctx context.Context, s engine.Shape, fn func(context.Context, *Lease) error) error {
	l, err := t.acquire(ctx, s)
	if err != nil {
		return err
	}
	return engine.JoinErrors(l.run(fn))
}

func (t *target) lock(k *engine.Locker, s engine.Shape) { k.Lock(t.mustEngine(), t.patientRequest(s)) }

func (t *target) tryLock(k *engine.Locker, s engine.Shape) bool {
	return k.TryLock(t.mustEngine(), t.patientRequest(s))
}

// patientRequest is request without the limits of WithMaxWait and WithMaxHold.
func (t *target) patientRequest(s engine.Shape) engine.Request {
	return engine.Request{Shape: s, Primitive: t.primitive, Key: t.key, Label: t.label}
}

// mustEngine is for methods that cannot return an error.
func (t *target) mustEngine() *engine.Engine {
	if err := t.check(); err != nil {
		panic(err)
	}
	return t.client.engine
}

func (t *target) check() error {
	if t.client == nil || t.client.engine == nil {
		return fmt.Errorf("%w: no client; make the value with its New function and a client from Open", ErrInvalid)
	}
	return checkKey(t.key)
}

func (t *target) checkRetention() error {
	if t.retention < 0 || t.retention > engine.MaxSpan {
		return fmt.Errorf("%w: key %.40q: the retention is %v, and must be from 0 to ten years", ErrInvalid, t.key, t.retention)
	}
	return nil
}

func checkValue(key, value string) error {
	if len(value) > maxValue {
		return fmt.Errorf("%w: key %.40q: the value has %d bytes, and may have %d", ErrInvalid, key, len(value), maxValue)
	}
	return nil
}

func checkKey(key string) error {
	if key == "" || len(key) > maxKey {
		return fmt.Errorf("%w: key %.40q has %d bytes, and must have 1 to %d", ErrInvalid, key, len(key), maxKey)
	}
	return nil
}
