package sim

import (
	"context"
	"errors"
	"sync/atomic"
	"time"
)

// longestHang is when a connection that has gone silent is reset.
const longestHang = 12 * time.Second

var errReset = errors.New("connection reset")

// A link is the network between one client and the store.
type link struct {
	w         *world
	client    *client
	dice      *dice
	trip      time.Duration // of one request
	rtt       time.Duration // of one call to a session
	skew      time.Duration // of the client's clock
	faults    []fault       // a crash may be added under the world's mutex
	onlyBlips bool
	instant   atomic.Bool // set at the end, so that nothing is in flight when goroutines are counted

	// The world's mutex guards the rest.
	failures       []span                     // from sending to giving up, for each request that a fault hit
	delays         []span                     // when requests landed late, or queued at the store
	slow           []span                     // when a call on records took more than rtt, or a watch had stalled
	enqueueAnswers map[string][]time.Duration // by key, when the client heard one
	requests       map[string]int             // by kind; nil unless they are being counted
	asked          []time.Duration            // when each request but a renewal was sent, in a world with a script
	unanswered     time.Duration              // when the first renewal since the last answer was sent, or never
}

func newLink(c *client) *link {
	d := c.dice.fork()
	l := &link{w: c.w, client: c, dice: d, unanswered: never, skew: pick(d, 0, c.w.skew), enqueueAnswers: make(map[string][]time.Duration)}
	l.rtt = pick(d, 0, 200*time.Microsecond, 2*ms, 40*ms, d.upTo(300*ms), 300*ms)
	if c.w.crowd || c.w.large {
		l.rtt = 40 * ms
	}
	if l.trip = l.rtt; c.w.store == recordStore {
		l.trip = min(l.trip, c.w.ttl/tripsPerTTL)
		l.rtt = l.trip * requestsPerCall
	}
	l.planFaults()
	return l
}

// oneWay returns the time that a message takes. It varies, so that messages
// overtake each other.
func (l *link) oneWay() time.Duration {
	if l.trip == 0 || l.instant.Load() {
		return 0
	}
	return l.trip/2 - l.dice.upTo(l.trip/10)
}

// sleep reports whether d passed before ctx ended.
func sleep(ctx context.Context, d time.Duration) bool {
	if d <= 0 {
		return true
	}
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-timer.C:
		return true
	case <-ctx.Done():
		return false
	}
}

// send makes one call to a session, which serve answers. On a store of records it runs in
// the client, and the link carries each of its requests. On any other it is one request.
func send[T any](ctx context.Context, l *link, key, what string, serve func(context.Context) (T, error)) (zero T, _ error) {
	if err := ctx.Err(); err != nil {
		return zero, err
	}
	l.count(what)
	if l.w.store != recordStore {
		return deliver(ctx, l, key, what, func() (T, error) { return serve(background) })
	}
	began := l.w.now()
	result, err := serve(ctx)
	if l.w.now()-began > l.rtt && what != "Renew" || errors.Is(err, context.DeadlineExceeded) {
		l.wasSlow(began)
	}
	return result, err
}

// deliver makes one request, which serve answers at the store. A request that is
// on its way lands even if the caller gives up.
func deliver[T any](ctx context.Context, l *link, key, what string, serve func() (T, error)) (zero T, _ error) {
	if err := ctx.Err(); err != nil {
		return zero, err
	}
	w, sent, kind := l.w, l.w.now(), l.faultNow().kind
	if kind == lossy {
		kind = pick(l.dice, none, none, none, none, silent, deaf, late, refused)
	}
	land := func() { _, _ = serve() }
	switch kind {
	case silent, refused:
		return zero, l.failRequest(ctx, sent, key, what, kind)
	case late:
		// A client watches for a late claim for two TTLs, and leaves a later one to expire.
		delay := l.dice.upTo(min(w.ttl*3/2, longestHang))
		w.locked(func() { l.delays = append(l.delays, span{sent + delay, sent + delay}) })
		time.AfterFunc(delay, land)
		return zero, l.failRequest(ctx, sent, key, what, late)
	}

	arrives := sent + l.oneWay() + w.server.queueTime(l)
	if !sleep(ctx, arrives-sent) {
		time.AfterFunc(arrives-w.now(), land)
		return zero, ctx.Err()
	}
	result, err := serve()
	if !sleep(ctx, l.oneWay()) {
		return zero, ctx.Err()
	}
	if now := l.faultNow().kind; now == silent || now == deaf || now == refused {
		kind = now
	}
	if kind != none {
		return zero, l.failRequest(ctx, sent, key, "the reply to "+what, kind)
	}
	l.answered()
	return result, err
}

func (l *link) count(what string) {
	l.w.locked(func() {
		if l.w.script != noScript && what != "Renew" {
			l.asked = append(l.asked, l.w.now())
		}
		if l.requests != nil {
			l.requests[what]++
		}
	})
}

func (l *link) answered() { l.w.locked(func() { l.unanswered = never }) }

// failRequest returns an error, at once or after hanging.
func (l *link) failRequest(ctx context.Context, sent time.Duration, key, what string, kind faultKind) error {
	l.client.note(key, "  link: %s is hit (%s)", what, kind)
	hang := longestHang
	if kind == refused || kind != silent && l.dice.oneIn(2) {
		hang = l.trip + ms
	}
	err := errReset
	if !sleep(ctx, hang) {
		err = ctx.Err()
	}
	l.w.locked(func() { l.failures = append(l.failures, span{sent, l.w.now()}) })
	return err
}

// stream carries one message of a Wait or Watch. These have no time limit, so a
// fault does not swallow the message: it breaks the connection.
func (l *link) stream(ctx context.Context, key, what string) error {
	if l.count(what); l.w.store == recordStore { // its own watches meet the faults
		return nil
	}
	return l.carry(ctx, key, what, l.oneWay())
}

func (l *link) carry(ctx context.Context, key, what string, takes time.Duration) error {
	began := l.w.now()
	if !sleep(ctx, takes) {
		return ctx.Err()
	}
	switch f := l.faultNow(); {
	case f.kind == none, f.kind == lossy && l.dice.oneIn(2):
		return nil
	case f.kind == silent || f.kind == deaf:
		if !sleep(ctx, f.to-l.w.now()) {
			return ctx.Err()
		}
	}
	return l.failRequest(ctx, began, key, what, refused)
}
