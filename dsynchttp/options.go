// Package dsynchttp applies dsync's rate limits to net/http. [Limit] and [Gate]
// guard a server's handlers, and [Transport] guards a client's calls.
//
// Each takes a function that picks the limit for a request, such as one for each
// tenant. If that function returns nil, the request goes through without a limit.
//
// [Debug] serves a page that shows what a client holds and waits for.
package dsynchttp

import (
	"errors"
	"log"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/dsync-go/dsync"
)

const (
	defaultPolicy      = "default"
	defaultWaitTimeout = 10 * time.Second // for Gate; Transport has none
	defaultMaxPause    = time.Minute
	longestPause       = 365 * 24 * time.Hour
)

// An Option configures [Limit], [Gate] or [Transport]. Each ignores the options
// that do not concern it.
type Option func(*config)

type config struct {
	failOpen    bool
	onError     func(*http.Request, error)
	policy      string // empty for no RateLimit headers
	waitTimeout time.Duration
	timed       bool // waitTimeout is set
	maxPause    time.Duration
}

// WithFailOpen lets requests through without a limit while the store does not
// answer, or after the client has been closed. Any other error, such as an invalid
// key or a wrong password, still stops the request.
//
// A gate retries through an outage for as long as it may wait. So give a
// [Transport]'s gate [dsync.WithMaxWait], or use [WithWaitTimeout].
func WithFailOpen() Option {
	return func(c *config) { c.failOpen = true }
}

// WithOnError has f called with each error that no caller gets to see: the cause
// of a status 500 or 503, an outage that [WithFailOpen] ignores, a handler's lost
// lease, or a pause that failed. A refusal by the limit is not an error.
//
// f blocks the request, and must be safe for concurrent use. The error may contain
// the key. The default writes at most one error a second to the standard logger.
func WithOnError(f func(*http.Request, error)) Option {
	return func(c *config) { c.onError = f }
}

// WithPolicyName sets the name that [Limit] and [Gate] give to the rate in the
// RateLimit and RateLimit-Policy headers. The default is "default". A character
// that is not printable ASCII is sent as "?".
//
// An empty name turns both headers off, which saves Gate one request to the store.
func WithPolicyName(name string) Option {
	name = strings.Map(func(r rune) rune {
		if r < ' ' || r > '~' {
			return '?'
		}
		return r
	}, name)
	return func(c *config) { c.policy = name }
}

// WithWaitTimeout limits how long [Gate] and [Transport] wait at a gate, as
// [dsync.Gate.Within] does. With d <= 0 they only try the gate. The default is ten
// seconds for Gate, and no limit for Transport.
//
// For [Limit], a positive d limits the wait for the store's answer, after which
// the store counts as down. The default is up to two seconds.
func WithWaitTimeout(d time.Duration) Option {
	return func(c *config) { c.waitTimeout, c.timed = d, true }
}

// WithMaxPause limits how long one Retry-After header makes [Transport] pause the
// fleet. The default is one minute, and the most is a year. With d <= 0, Transport
// never pauses.
func WithMaxPause(d time.Duration) Option {
	return func(c *config) { c.maxPause = min(d, longestPause) }
}

func configure(opts []Option) *config {
	c := &config{policy: defaultPolicy, maxPause: defaultMaxPause}
	for _, opt := range opts {
		opt(c)
	}
	if c.onError == nil {
		c.onError = new(errorLog).print
	}
	return c
}

// letsThrough reports whether r goes on without a limit after err.
func (c *config) letsThrough(r *http.Request, err error) bool {
	return c.failOpen && isOutage(err) && r.Context().Err() == nil
}

func isOutage(err error) bool {
	return errors.Is(err, dsync.ErrUnavailable) || errors.Is(err, dsync.ErrClosed)
}

// An errorLog prints one error a second, because an outage fails every request.
type errorLog struct {
	mu   sync.Mutex // guards next
	next time.Time
}

func (l *errorLog) print(_ *http.Request, err error) {
	l.mu.Lock()
	now := time.Now()
	due := !now.Before(l.next)
	if due {
		l.next = now.Add(time.Second)
	}
	l.mu.Unlock()
	if due {
		log.Print("dsynchttp: ", err)
	}
}
