package record

import (
	"context"
	"crypto/rand"
	"errors"
	"strings"
	"sync"
	"time"

	"github.com/dsync-go/dsync/backend"
	"github.com/dsync-go/dsync/internal/backendkit"
	"github.com/dsync-go/dsync/internal/tasks"
)

type session struct {
	store  Store
	cfg    backend.Config
	layout layout
	id     string
	clock  *clock
	life   *backendkit.Life

	burying tasks.Limit // held while other sessions' records are read and deleted

	mu      sync.Mutex // guards the rest, and what they point to
	own     Record     // the session's record, as last written or read
	writes  int64      // how many times that was tried
	tried   time.Time  // when it was first tried on own's version
	sent    time.Time  // the write that last succeeded was not sent before this
	renewed time.Time  // when it last succeeded
	ended   bool       // the session is never renewed again

	keys  map[string]*key  // by the record's name: those in use, or with a claim of this session
	peers map[string]*peer // by session ID
	news  tasks.Signal     // a peer is gone, or the session has ended or gone blind
	cells map[string]Record

	upTo     int64        // the session's watch has brought every change up to this version
	caughtUp tasks.Signal // upTo has risen
	followed time.Time    // when the watch brought the last renewal back; zero if it did not
	behind   bool         // the last renewal failed, or the watch did not keep up with it
	polled   bool         // the store cannot be watched
	blind    error        // why the session's watch cannot work, if a retry cannot fix that
	era      context.Context
	endEra   context.CancelFunc // restarts every watch
}

func newSession(store Store, cfg backend.Config) *session {
	c := &clock{grain: cfg.TTL / 64}
	s := &session{
		store:   observed{store, c, cfg.Heard},
		cfg:     cfg,
		layout:  newLayout(cfg.Namespace),
		id:      strings.ToLower(rand.Text()[:20]),
		clock:   c,
		life:    backendkit.NewLife(context.Background()),
		burying: make(tasks.Limit, 1),
		keys:    make(map[string]*key),
		peers:   make(map[string]*peer),
		cells:   make(map[string]Record),
	}
	s.era, s.endEra = context.WithCancel(s.life)
	return s
}

func (s *session) start(ctx context.Context) error {
	first, err := s.write(ctx, Record{Name: sessionName(s.id)})
	if err != nil {
		return err
	}
	s.upTo, s.followed = first.Version, time.Now()
	s.life.Tasks.Go(func() { s.followOwn(first.Version) })
	s.life.Tasks.Go(s.sweepNowAndThen)
	return nil
}

// write replaces the session's record, which is expected to be r.
func (s *session) write(ctx context.Context, r Record) (Record, error) {
	sent := time.Now()
	s.mu.Lock()
	if r.Version != s.own.Version || s.tried.IsZero() {
		s.own, s.tried = r, sent
	}
	r.Data = encode(sessionData{format1, s.cfg.TTL, s.writes})
	s.writes++
	s.mu.Unlock()
	r.Tags = []string{s.layout.sessions, s.layout.swept, sessionTag(s.id)}
	r.Term = Term{Holder: printable(s.cfg.Owner), Duration: wholeSeconds(s.cfg.TTL), Renewed: sent}
	r, err := s.store.Put(ctx, r)
	if err != nil {
		return r, err
	}
	return r, s.wrote(r, sent)
}

// wrote notes that a write of the session's record has just landed.
func (s *session) wrote(r Record, sent time.Time) error {
	s.clock.wrote(r)
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.ended { // its record is being deleted
		return backend.ErrExpired
	}
	s.own, s.tried, s.sent, s.renewed = r, time.Time{}, sent, time.Now()
	return nil
}

func wholeSeconds(d time.Duration) time.Duration { return (d + time.Second - 1).Truncate(time.Second) }

// Renew makes one write, however many claims there are. The session's watch then brings
// that write back, and with it proof that no earlier change to a claim was missed.
func (s *session) Renew(ctx context.Context, _ []backend.Ref) (backend.Renewal, error) {
	began := time.Now()
	if err := s.checkAlive(ctx); err != nil {
		return backend.Renewal{}, err
	}
	s.mu.Lock()
	last, doubt := s.own, s.behind || s.polled
	s.behind = true
	s.forgetPeers()
	s.mu.Unlock()

	var err error
	if doubt {
		err = s.renewAndList(ctx, last)
	} else {
		err = s.renewAndWait(ctx, last)
	}
	if err != nil {
		return backend.Renewal{}, err
	}

	s.mu.Lock()
	defer s.mu.Unlock()
	// A store can stamp a write long before it commits it, and newcomers count from that stamp.
	renewal := backend.Renewal{TTL: s.cfg.TTL - max(0, began.Sub(s.sent))}
	for _, k := range s.keys {
		for _, c := range k.queue.claims {
			if c.Session == s.id {
				renewal.Live = append(renewal.Live, backend.Ref{Key: k.queue.key, ID: c.ID, Seq: c.Seq})
			}
		}
	}
	return renewal, nil
}

func (s *session) renewAndWait(ctx context.Context, last Record) error {
	began := time.Now()
	r, err := s.rewriteOwn(ctx, last, func() Record { return Record{} })
	if err != nil {
		return err
	}
	return s.catchUp(ctx, last.Version, r.Version, time.Since(began))
}

// renewAndList does not rely on the watch. It lists the claims while it writes, since
// the last renewal that can save a lease has no time for one request after another.
func (s *session) renewAndList(ctx context.Context, last Record) error {
	var listed Record
	var listErr error
	var listing sync.WaitGroup
	defer listing.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	listing.Go(func() { listed, listErr = s.listOwn(ctx) })

	r, err := s.rewriteOwn(ctx, last, func() Record { listing.Wait(); return listed })
	if err != nil {
		return err
	}
	listing.Wait()
	s.judgeWatch(last.Version, r.Version)
	return listErr
}

// rewriteOwn writes the session's record, which is expected to be last. listed returns
// the record if this renewal has already read it.
func (s *session) rewriteOwn(ctx context.Context, last Record, listed func() Record) (Record, error) {
	r, err := s.write(ctx, last)
	if !errors.Is(err, ErrStale) {
		return r, err
	}
	// An earlier write has landed without a reply, or the record is gone.
	for seen := listed(); errors.Is(err, ErrStale); last = seen {
		if seen.Version <= last.Version {
			switch r, err = s.store.Get(ctx, last.Name); {
			case err != nil:
				return r, err
			case r.Version < last.Version:
				s.end()
				return r, backend.ErrExpired
			}
			// If that write has only just landed, and was sent lately, it saves a round trip.
			if sent := s.firstTried(); seen.Version == last.Version && r.Data != seen.Data && time.Since(sent) < s.cfg.TTL/2 {
				return r, s.wrote(r, sent)
			}
			seen = r
		}
		r, err = s.write(ctx, seen)
	}
	return r, err
}

// firstTried returns a moment before which no write on own's version was sent.
func (s *session) firstTried() time.Time {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.tried
}

// checkAlive ends a session that has gone a TTL without a renewal, whether or not anyone
// else has noticed. The store may have been restored meanwhile, so its clock is of no use.
func (s *session) checkAlive(ctx context.Context) error {
	s.mu.Lock()
	s.ended = s.ended || time.Since(s.renewed) > s.cfg.TTL
	ended := s.ended
	s.mu.Unlock()
	if !ended {
		return nil
	}
	if err := s.Revoke(ctx); err != nil {
		return err
	}
	return backend.ErrExpired
}

// end returns the session's last record.
func (s *session) end() Record {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.ended = true
	s.news.Fire()
	return s.own
}

func (s *session) Revoke(ctx context.Context) error {
	r := s.end()
	for {
		err := s.store.Delete(ctx, r)
		if !errors.Is(err, ErrStale) {
			return err
		}
		if r, err = s.store.Get(ctx, r.Name); err != nil || r.Version == 0 {
			return err
		}
	}
}

func (s *session) Describe(ctx context.Context) (backend.Info, error) { return s.store.Describe(ctx) }

func (s *session) Close() { s.life.Close() }

// bound limits a request that no caller has given a deadline.
func (s *session) bound(ctx context.Context) (context.Context, context.CancelFunc) {
	return context.WithTimeout(ctx, max(s.cfg.TTL/4, 3*time.Second))
}
