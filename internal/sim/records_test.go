package sim

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/dsync-go/dsync/internal/record"
)

// recordSeeds is the number above which each seed runs on package record.
const recordSeeds = 2_000_000

// These are the allowances for a store of records. None of them applies to exclusion,
// to telling a holder first, or to the order of tokens.
const (
	// requestsPerCall is how many requests the checks allow where another store needs one: a
	// write that is out of date, a read, and a write. A call that takes longer, since it lost a
	// race or cleared up after the dead, makes its link count as slow meanwhile.
	requestsPerCall = 3

	// tripsPerTTL keeps the store near enough for the TTL. A renewal takes two round trips if the
	// reply to the one before was missed, and the next must still be answered in time.
	tripsPerTTL = 6

	// recordPoll is the longest pause between two lists of records that cannot be watched.
	recordPoll = 250 * ms
)

// chooseRecords moves the world to a store of records.
func (p *plan) chooseRecords(d *dice) {
	p.store, p.clockless, p.crowd, p.large = recordStore, true, false, false
	p.noWatch, p.clockVersions, p.skew = d.oneIn(4), d.oneIn(3), pick(d, 0, 20*ms, 250*ms)
	if n := p.seed % 32; (n == 6 || n == 13) && p.seed%1000 > 2 { // the rest are the large ones
		p.chooseScript(d)
	}
}

// pollDelay is how much later than by a watch a client may hear of a change.
func (p plan) pollDelay() time.Duration {
	if p.noWatch {
		return recordPoll
	}
	return 0
}

// progress is how much longer a call may wait for a request that was lost. The answers to
// the client's other requests count as its progress, for 3 to 9 s as its recent calls were fast or slow.
func (l *link) progress() time.Duration {
	if l.w.store != recordStore {
		return 0
	}
	return 9 * time.Second
}

// outrun is a known exception to promise 7.
const outrun exception = "a call on records needed more requests than its attempt had time for, and reported ErrUnavailable"

// records are the store's records as one session sees them over its link.
type records struct {
	ledger
	*link
}

func (r records) Get(ctx context.Context, name string) (record.Record, error) {
	return deliver(ctx, r.link, "", "Get "+name, func() (record.Record, error) { return r.ledger.Get(background, name) })
}

func (r records) List(ctx context.Context, s record.Selector) ([]record.Record, int64, error) {
	type answer struct {
		records []record.Record
		version int64
	}
	a, err := deliver(ctx, r.link, "", "List "+s.Name+s.Tag, func() (answer, error) {
		list, version, err := r.ledger.List(background, s)
		return answer{list, version}, err
	})
	return a.records, a.version, err
}

func (r records) Put(ctx context.Context, next record.Record) (record.Record, error) {
	return deliver(ctx, r.link, "", "Put "+next.Name, func() (record.Record, error) { return r.ledger.Put(background, next) })
}

func (r records) Delete(ctx context.Context, old record.Record) error {
	_, err := deliver(ctx, r.link, "", "Delete "+old.Name, func() (any, error) { return nil, r.ledger.Delete(background, old) })
	return err
}

// Watch delays each change, and keeps their order. A fault breaks it, or else stalls it for good.
func (r records) Watch(ctx context.Context, s record.Selector, after int64, report func(record.Change)) error {
	if r.w.noWatch {
		return errors.ErrUnsupported
	}
	w, began := r.w, r.w.now()
	defer func() {
		if from := r.stalled(began); from != never {
			r.wasSlow(from)
		}
	}()
	if err := r.carry(ctx, "", "Watch", r.oneWay()); err != nil {
		return err
	}

	type message struct {
		record.Change
		arrives time.Duration
	}
	var serving sync.WaitGroup
	defer serving.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	messages := make(chan message, 256)
	serving.Go(func() {
		defer close(messages)
		_ = r.ledger.Watch(ctx, s, after, func(c record.Change) {
			select {
			case messages <- message{c, w.now() + r.oneWay()}:
			case <-ctx.Done():
			}
		})
	})
	for m := range messages {
		if r.stalled(began) != never {
			continue
		}
		if err := r.carry(ctx, "", "a change", m.arrives-w.now()); err != nil {
			return err
		}
		report(m.Change)
	}
	return errors.Join(errReset, ctx.Err())
}

// stalled returns since when a watch that began at that time has been dead without an
// error, or never. Half of the silent faults do that to all the watches of their link.
func (l *link) stalled(began time.Duration) (from time.Duration) {
	l.w.mu.Lock()
	defer l.w.mu.Unlock()
	i := slices.IndexFunc(l.faults, func(f fault) bool {
		return f.kind == silent && f.from.Microseconds()%2 == 0 && f.overlaps(began, l.w.now())
	})
	if i < 0 {
		return never
	}
	return l.faults[i].from
}

// slowIn reports whether the link was slow at any moment in that time.
func (l *link) slowIn(from, to time.Duration) bool {
	return slices.ContainsFunc(l.slow, func(s span) bool { return s.overlaps(from, to) })
}

// askedAt returns the earliest start of a call that was answered at that time. Queue reads
// the key first and its sessions afterwards, so the answer of a slow one is that much older.
func (l *link) askedAt(answered time.Duration) time.Duration {
	at := answered - l.rtt
	for _, s := range l.slow {
		if s.to == answered {
			at = min(at, s.from)
		}
	}
	return at
}

// wasSlow notes that the bounds on time do not apply from then until now.
func (l *link) wasSlow(from time.Duration) {
	l.w.locked(func() { l.slow = append(l.slow, span{from, l.w.now()}) })
}
