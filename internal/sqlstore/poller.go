package sqlstore

import (
	"cmp"
	"context"
	"errors"
	"math"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/dsync-go/dsync/backend"
	"github.com/dsync-go/dsync/internal/backendkit"
	"github.com/dsync-go/dsync/internal/tasks"
)

const (
	fastestPoll = time.Millisecond
	slowestPoll = 100 * time.Millisecond
	backstop    = time.Second // between polls while notifications arrive
)

// A poller reads the queues of all a session's waiters and watchers, in one
// query. A notification only tells it to read sooner.
type poller struct {
	session *session
	start   sync.Once
	wake    chan struct{}
	wanted  chan struct{} // tells a listener that rests to connect again

	mu        sync.Mutex // guards the rest, and the interests
	interests map[*interest]struct{}
	listening bool
	missed    map[string]bool    // claims heard to have left while a query runs
	lastEnded time.Time          // when a call of Wait or Watch last returned
	hangUp    context.CancelFunc // closes the listener's connection; nil until there is one
}

func (s *session) Wait(ctx context.Context, c backend.Claim) (int64, error) {
	for {
		seq, err := s.poller.await(ctx, &interest{key: c.Key, claim: c})
		if err != nil || !s.unreplicated.Load() {
			return seq, err
		}
		if p, err := s.confirmations.do(ctx, c.Ref); err != nil || p.Granted {
			return p.Seq, err
		}
	}
}

func (s *session) Watch(ctx context.Context, key string, changed func()) error {
	_, err := s.poller.await(ctx, &interest{key: key, changed: changed, edits: editTag(s.name(key))})
	return err
}

func (p *poller) await(ctx context.Context, in *interest) (int64, error) {
	p.start.Do(func() {
		p.session.life.Tasks.Go(p.run)
		if p.session.dialect.Listen != nil {
			p.session.life.Tasks.Go(p.listen)
		}
	})
	in.ended, in.mark = make(chan backendkit.Result[int64], 1), -1
	p.update(func() {
		p.interests[in] = struct{}{}
		tasks.Nudge(p.wanted)
	})
	select {
	case o := <-in.ended:
		return o.Value, o.Err
	case <-ctx.Done():
	case <-p.session.life.Done():
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.remove(in)
	return 0, errors.Join(ctx.Err(), p.session.life.Err())
}

// update makes a change under the mutex, and wakes the poller to look at it.
func (p *poller) update(change func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	change()
	if len(p.interests) > 0 {
		tasks.Nudge(p.wake)
	}
}

// heard brings forward the polls that a notification about the claim seq
// affects. A notification of an edit names its queue, so it needs no poll.
func (p *poller) heard(seq int64, candidate bool) {
	name := claimName(seq)
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.missed != nil {
		p.missed[name] = true
	}
	for in := range p.interests {
		switch {
		case seq < 0:
			if seq == in.edits {
				in.changed()
			}
		case candidate && in.changed != nil || slices.Contains(in.awaits, name):
			in.due = time.Time{}
			tasks.Nudge(p.wake)
		}
	}
}

// claimName returns the name of a claim among a [backendkit.Place]'s Blockers.
func claimName(seq int64) string { return strconv.FormatInt(seq, 10) }

func (p *poller) run() {
	wake := backendkit.Backstop[struct{}]{Events: p.wake}
	for life := p.session.life; life.Err() == nil; {
		if due, next := p.collect(); len(due) > 0 {
			p.poll(due)
		} else {
			_, _, _ = wake.Wait(life, next) // collect works out what is due, whatever woke us
		}
	}
}

// collect returns the interests to poll for now, or else how long to wait.
func (p *poller) collect() (due []*interest, next time.Duration) {
	p.mu.Lock()
	defer p.mu.Unlock()
	now, next := time.Now(), time.Hour
	for in := range p.interests {
		next = min(next, in.due.Sub(now))
	}
	if next > 0 {
		return nil, next
	}
	horizon := now.Add(backstop / 2) // also poll for those that are due soon
	for in := range p.interests {
		if in.due.Before(horizon) {
			in.due = now.Add(backstop)
			due = append(due, in)
		}
	}
	p.missed = make(map[string]bool)
	return due, 0
}

func (p *poller) poll(due []*interest) {
	s := p.session
	ctx, cancel := context.WithTimeout(s.life, max(s.cfg.TTL/4, backstop))
	began := time.Now()
	snap, err := p.read(ctx, due)
	took := time.Since(began)
	cancel()

	p.mu.Lock()
	defer p.mu.Unlock()
	for _, in := range due {
		q := snap[in.key]
		switch at, index, damaged := s.locate(q, in.claim.ID); {
		case err != nil || damaged != nil:
			p.end(in, 0, cmp.Or(err, damaged))
		case in.changed != nil:
			p.observe(in, q)
		case at.Seq == 0:
			p.end(in, 0, backend.ErrGone)
		case at.Granted:
			p.end(in, at.Seq, nil)
		default:
			p.postpone(in, q, index, took)
		}
	}
	p.missed = nil
}

// read reads the queues of the interests. For a lone waiter, a window is usually enough.
func (p *poller) read(ctx context.Context, due []*interest) (snapshot, error) {
	s := p.session
	p.mu.Lock()
	in, listening := *due[0], p.listening
	p.mu.Unlock()
	if len(due) == 1 && in.changed == nil && !in.watchesAll {
		w := window{key: in.key, claims: []backend.Claim{in.claim}, last: cmp.Or(in.claim.Seq, tail), load: !listening}
		return request(ctx, s, func(ctx context.Context) (snapshot, error) { return s.settleWindow(ctx, nil, w) })
	}
	keys, d := make([]string, len(due)), forGrants
	for i, in := range due {
		if keys[i] = in.key; in.changed != nil {
			d = forWatchers
		}
	}
	return s.readQueues(ctx, keys, d)
}

func (p *poller) end(in *interest, seq int64, err error) {
	p.remove(in)
	in.ended <- backendkit.Result[int64]{Value: seq, Err: err}
}

func (p *poller) remove(in *interest) {
	delete(p.interests, in)
	p.lastEnded = time.Now()
}

// An interest is one call of Wait or Watch.
type interest struct {
	key     string
	claim   backend.Claim // the waiter's
	changed func()        // the watcher's
	edits   int64         // the watcher's editTag
	ended   chan backendkit.Result[int64]

	due        time.Time
	pause      time.Duration
	mark       int64    // at the last poll, the waiter's depth or a hash of the watcher's granted claims
	awaits     []string // the waiter cannot be granted until one of these claims leaves
	watchesAll bool     // no short run of claims keeps the waiter out
}

// observe tells a watcher if the granted claims of its queue have changed.
func (p *poller) observe(in *interest, q *queue) {
	const prime = 1099511628211
	var mark int64
	waiters := false
	if q != nil {
		for _, r := range q.rows[:q.granted] {
			mark = ((mark^r.Seq)*prime ^ r.Since.UnixMilli()) * prime
		}
		waiters = q.granted < len(q.rows)
	}
	if _, wanted := p.interests[in]; wanted && mark != in.mark {
		in.mark = mark
		in.changed()
	}
	switch {
	case !p.listening:
		in.hasten(slowestPoll)
	case !waiters && !in.due.IsZero():
		// Every change that Watch must report is now announced. With waiters that is
		// not so, since a plain lock that leaves can admit a candidate or a member.
		in.due = time.Now().Add(time.Hour)
	}
}

// postpone works out when to poll next for the waiter at index i of q. took is
// how long the last read of q took.
func (p *poller) postpone(in *interest, q *queue, i int, took time.Duration) {
	place := backendkit.Locate(q.entries, i, func(j int) string { return claimName(q.rows[j].Seq) })
	in.claim.Seq, in.awaits, in.watchesAll = place.Seq, place.Blockers, len(place.Blockers) == 0
	if !p.listening && !in.due.IsZero() {
		in.due = time.Now().Add(in.interval(q.depth(i, len(place.Blockers)), took))
	}
	for _, r := range q.rows[:i] {
		name := claimName(r.Seq)
		if in.watchesAll {
			in.awaits = append(in.awaits, name)
		} else if !slices.Contains(in.awaits, name) {
			continue
		}
		if p.missed[name] {
			in.hasten(0)
		}
		// Nothing announces an expiry.
		in.hasten(time.Duration(min(r.remaining+1, time.Hour.Milliseconds())) * time.Millisecond)
	}
}

// depth returns how many waiters are ahead of the waiter at index i, which a run of
// so many claims keeps out. For a window it is an estimate, and 0 for the next in line.
func (q *queue) depth(i, run int) int {
	return max(i-backend.Granted(q.entries), int(math.Round((q.load-1)*float64(run))))
}

// interval returns the time until the next poll, for a waiter that has depth
// other waiters ahead of it.
func (in *interest) interval(depth int, took time.Duration) time.Duration {
	// Poll fast near the head of a queue that moves, and back off otherwise.
	ahead := time.Duration(depth)
	if in.pause = in.pause * 3 / 2; in.mark != int64(depth) {
		in.mark, in.pause = int64(depth), fastestPoll*(1+ahead)
	}
	in.pause = min(in.pause, slowestPoll)
	// Waiters further back poll less often, or a long queue would keep the
	// database too busy to move it. The cap keeps one slow read from stalling them.
	return max(in.pause, min(4*took*ahead, max(backstop, ahead*slowestPoll/2)))
}

// hasten makes the interest due within d.
func (in *interest) hasten(d time.Duration) {
	if due := time.Now().Add(d); due.Before(in.due) {
		in.due = due
	}
}
