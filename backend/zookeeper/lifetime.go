package zookeeper

import (
	"sync"
	"time"

	"github.com/dsync-go/dsync/internal/tasks"
)

// A lifetime works out how long the leader is sure to keep a session.
//
// The leader alone expires sessions, and a request that a follower forwards
// does not count there as activity. Instead the follower reports its active
// sessions when the leader pings it, every half tick. A follower that is cut
// off just after a renewal may thus never report that renewal. What a request
// through the leader does prove is that the follower has reported the activity
// of half a tick earlier. The tick is not told to clients, but a session lasts
// two at least, so a quarter of the timeout covers half of one.
//
// Cheap reads, the beats, make sure that there was activity shortly before that.
// A handshake needs no allowance: the leader itself accepts it.
type lifetime struct {
	mu      sync.Mutex    // guards the fields below
	granted time.Duration // the session timeout; zero before the first handshake
	heard   time.Time     // the leader has counted activity at or after this time
	beats   []beat        // not yet known to be reported, oldest first
}

// A beat reached the server at some time between sent and answered.
type beat struct{ sent, answered time.Time }

// timeoutFor returns the session timeout to ask for. It makes up for enough of
// the allowance that a lease outlasts an outage of ttl/3, and no more, because
// the claims of a crashed client stay for the whole timeout.
func timeoutFor(ttl time.Duration) time.Duration {
	const most = 24 * 24 * time.Hour // fits the protocol's 32 bits of milliseconds
	return min(ttl, most/9*8) / 8 * 9
}

func (t *lifetime) timeout() time.Duration {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.granted
}

// greeted records a handshake that began at the given time.
func (t *lifetime) greeted(began time.Time, timeout time.Duration) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.granted, t.heard = timeout, began
}

func (t *lifetime) record(b beat) {
	const most = 1024 // forgetting a beat only errs on the safe side
	t.mu.Lock()
	defer t.mu.Unlock()
	t.beats = append(t.beats[max(0, len(t.beats)-most):], b)
}

// confirm returns how long the session is safe from began, given that a request
// sent after began has been through the leader.
func (t *lifetime) confirm(began time.Time) time.Duration {
	t.mu.Lock()
	defer t.mu.Unlock()
	reported := began.Add(-t.granted / 4)
	for ; len(t.beats) > 0 && t.beats[0].answered.Before(reported); t.beats = t.beats[1:] {
		// A beat to an earlier server, which may never have reported it, was
		// sent before the last handshake and so changes nothing.
		if sent := t.beats[0].sent; sent.After(t.heard) {
			t.heard = sent
		}
	}
	return t.granted - max(0, began.Sub(t.heard))
}

// beat sends beats for as long as the link lives. They also give a healthy
// server something to answer well within the link's patience.
func (l *link) beat(path string) {
	for tasks.Sleep(l.life, min(l.lifetime.timeout()/16, time.Second)) {
		_ = l.do(l.life, func() error { // renewals report any trouble
			sent := time.Now()
			_, _, err := l.conn.Exists(path)
			if err == nil {
				l.lifetime.record(beat{sent, time.Now()})
			}
			return err
		})
	}
}
