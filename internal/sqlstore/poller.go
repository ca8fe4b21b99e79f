package sqlstore

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/dsync-go/dsync/backend"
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

	mu        sync.Mutex // guards the rest, and the interests
	interests map[*interest]struct{}
	listening bool
	missed    map[int64]bool // claims heard to have left while a query runs
}

func newPoller(s *session) *poller {
	return &poller{session: s, wake: make(chan struct{}, 1), interests: make(map[*interest]struct{})}
}

func (s *session) Wait(ctx context.Context, c backend.Claim) (int64, error) {
	return s.poller.await(ctx, &interest{key: c.Key, id: c.ID})
}

func (s *session) Watch(ctx context.Context, key string, changed func()) error {
	_, err := s.poller.await(ctx, &interest{key: key, changed: changed})
	return err
}

func (p *poller) await(ctx context.Context, in *interest) (int64, error) {
	p.start.Do(func() {
		p.session.tasks.Go(p.run)
		if p.session.dialect.Listen != nil {
			p.session.tasks.Go(p.listen)
		}
	})
	in.ended, in.mark = make(chan outcome, 1), -1
	p.update(func() { p.interests[in] = struct{}{} })
	select {
	case o := <-in.ended:
		return o.seq, o.err
	case <-ctx.Done():
	case <-p.session.life.Done():
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	delete(p.interests, in)
	return 0, errors.Join(ctx.Err(), p.session.life.Err())
}

// update makes a change that may call for a poll.
func (p *poller) update(change func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	change()
	if len(p.interests) > 0 {
		tasks.Nudge(p.wake)
	}
}

func (p *poller) heard(seq int64, candidate bool) {
	p.update(func() {
		if p.missed != nil {
			p.missed[seq] = true
		}
		for in := range p.interests {
			if candidate && in.changed != nil || slices.Contains(in.awaits, seq) {
				in.due = time.Time{}
			}
		}
	})
}

func (p *poller) listen() {
	setListening := func(on bool) {
		p.update(func() {
			p.listening = on
			for in := range p.interests {
				in.due = time.Time{} // something may have happened in between
			}
		})
	}
	for life := p.session.life; life.Err() == nil; {
		err := p.session.dialect.Listen(life, func() { setListening(true) }, p.heard)
		setListening(false)
		if errors.Is(err, errors.ErrUnsupported) {
			return
		}
		tasks.Sleep(life, backstop)
	}
}

func (p *poller) run() {
	timer := time.NewTimer(time.Hour)
	defer timer.Stop()
	for life := p.session.life; life.Err() == nil; {
		due, next := p.collect()
		if len(due) > 0 {
			p.poll(due)
			continue
		}
		timer.Reset(next)
		select {
		case <-timer.C:
		case <-p.wake:
		case <-life.Done():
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
	horizon := now.Add(backstop / 2) // those due soon come along
	for in := range p.interests {
		if in.due.Before(horizon) {
			in.due = now.Add(backstop)
			due = append(due, in)
		}
	}
	p.missed = make(map[int64]bool)
	return due, 0
}

func (p *poller) poll(due []*interest) {
	s := p.session
	keys := make([]string, len(due))
	for i, in := range due {
		keys[i] = in.key
	}
	ctx, cancel := context.WithTimeout(s.life, max(s.cfg.TTL/4, backstop))
	began := time.Now()
	snap, err := s.settle(ctx, nil, keys, false)
	took := time.Since(began)
	cancel()

	p.mu.Lock()
	defer p.mu.Unlock()
	for _, in := range due {
		q := snap[in.key]
		switch at := s.locate(q, in.id); {
		case err != nil || at.err != nil:
			p.end(in, 0, cmp.Or(err, at.err))
		case in.changed != nil:
			p.observe(in, q)
		case at.seq == 0:
			p.end(in, 0, backend.ErrGone)
		case at.granted:
			p.end(in, at.seq, nil)
		default:
			p.postpone(in, q, at.index, took)
		}
	}
	p.missed = nil
}

func (p *poller) end(in *interest, seq int64, err error) {
	delete(p.interests, in)
	in.ended <- outcome{seq, err}
}
