package dsync

import (
	"fmt"
	"time"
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

	logOutages bool // the caller will never see an error
}

func (t *target) init(c *Client, primitive, key string, opts []Option) {
	t.client, t.primitive, t.key = c, primitive, key
	for _, opt := range opts {
		opt(t)
	}
}

// spend takes the time since began off maxWait, in a copy of a primitive's target
// that waits more than once, and reports whether any is left.
func (t *target) spend(began time.Time) bool {
	t.maxWait -= time.Since(began)
	return !t.impatient || t.maxWait > 0
}

func (t *target) check() error {
	if t.client == nil {
		return fmt.Errorf("%w: no client; make the value with its New function and a client from Open", ErrInvalid)
	}
	return checkKey(t.key)
}

func checkKey(key string) error {
	if key == "" || len(key) > maxKey {
		return fmt.Errorf("%w: key %.40q has %d bytes, and must have 1 to %d", ErrInvalid, key, len(key), maxKey)
	}
	return nil
}
