package record_test

import (
	"context"
	"errors"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/zap"

	"github.com/dsync-go/dsync"
	"github.com/dsync-go/dsync/backend"
	"github.com/dsync-go/dsync/internal/record"
	"github.com/dsync-go/dsync/internal/record/recordtest"
	"github.com/dsync-go/dsync/internal/tasks"
)

const (
	ttl = 8 * time.Second
	ms  = time.Millisecond
)

var (
	ctx     = context.Background()
	errLink = errors.New("the link is down")
)

// A rig is a store on the fake clock.
type rig struct {
	*testing.T
	store    *recordtest.Store
	offset   atomic.Int64 // of the store's clock
	trip     time.Duration
	pins     map[string]string
	requests atomic.Int64
}

func run(t *testing.T, test func(*rig)) {
	synctest.Test(t, func(t *testing.T) {
		r := &rig{T: t}
		r.store = &recordtest.Store{Now: func() time.Time { return time.Now().Add(time.Duration(r.offset.Load())) }}
		test(r)
	})
}

func (r *rig) check(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

// records returns the records of one kind: session, key or cell.
func (r *rig) records(kind string) (found []record.Record) {
	for _, rec := range r.store.All() {
		if strings.HasPrefix(rec.Name, "dsync."+kind+".") {
			found = append(found, rec)
		}
	}
	return found
}

// A fate is what happens to a request.
type fate int

const (
	served fate = iota
	refused
	hangs
	unanswered // it takes effect, and the caller gets an error
	late       // the caller gets an error at once, and it takes effect 10 ms later than usual
)

// A link carries the requests of one client.
type link struct {
	record.Store
	rig     *rig
	fates   atomic.Pointer[func(request string) fate] // the request is a verb, a space, and a name or tag
	watches atomic.Int64                              // how many have begun
	stalled atomic.Int64                              // the watches up to this one report nothing
}

func (l *link) decide(f func(request string) fate) { l.fates.Store(&f) }
func (l *link) crash()                             { l.decide(func(string) fate { return refused }) }

// once gives a fate to the next request with that prefix, and returns a channel that it then closes.
func (l *link) once(prefix string, f fate) <-chan struct{} {
	var done atomic.Bool
	hit := make(chan struct{})
	l.decide(func(request string) fate {
		if !strings.HasPrefix(request, prefix) || done.Swap(true) {
			return served
		}
		close(hit)
		return f
	})
	return hit
}

func (l *link) send(ctx context.Context, request string, serve func() error) error {
	l.rig.requests.Add(1)
	f := served
	if decide := l.fates.Load(); decide != nil {
		f = (*decide)(request)
	}
	if f == hangs {
		<-ctx.Done()
	}
	if f == late {
		time.AfterFunc(l.rig.trip/2+10*ms, func() { _ = serve() })
		return errLink
	}
	if f == refused || !tasks.Sleep(ctx, l.rig.trip/2) {
		return errors.Join(errLink, ctx.Err())
	}
	err := serve()
	if f == unanswered || !tasks.Sleep(ctx, l.rig.trip/2) {
		return errors.Join(errLink, ctx.Err())
	}
	return err
}

func (l *link) one(ctx context.Context, request string, serve func() (record.Record, error)) (r record.Record, _ error) {
	if err := l.send(ctx, request, func() (err error) { r, err = serve(); return err }); err != nil {
		return record.Record{}, err
	}
	return r, nil
}

func (l *link) Get(ctx context.Context, name string) (record.Record, error) {
	return l.one(ctx, "get "+name, func() (record.Record, error) { return l.Store.Get(ctx, name) })
}

func (l *link) Put(ctx context.Context, r record.Record) (record.Record, error) {
	return l.one(ctx, "put "+r.Name, func() (record.Record, error) { return l.Store.Put(context.WithoutCancel(ctx), r) })
}

func (l *link) PutTerm(ctx context.Context, r record.Record) (record.Record, error) {
	return l.one(ctx, "term "+r.Name, func() (record.Record, error) { return l.Store.PutTerm(ctx, r) })
}

func (l *link) Delete(ctx context.Context, r record.Record) error {
	return l.send(ctx, "delete "+r.Name, func() error { return l.Store.Delete(ctx, r) })
}

func (l *link) List(ctx context.Context, s record.Selector) (records []record.Record, version int64, _ error) {
	if err := l.send(ctx, "list "+s.Name+s.Tag, func() (err error) { records, version, err = l.Store.List(ctx, s); return err }); err != nil {
		return nil, 0, err
	}
	return records, version, nil
}

func (l *link) Watch(ctx context.Context, s record.Selector, after int64, report func(record.Change)) error {
	n := l.watches.Add(1)
	if err := l.send(ctx, "watch "+s.Name+s.Tag, func() error { return nil }); err != nil {
		return err
	}
	return l.Store.Watch(ctx, s, after, func(c record.Change) {
		if n > l.stalled.Load() {
			time.AfterFunc(l.rig.trip/2, func() {
				if ctx.Err() == nil {
					report(c)
				}
			})
		}
	})
}

type client struct {
	*dsync.Client
	*link
}

func (r *rig) client() client { return r.clientWith(ttl) }

func (r *rig) clientWith(ttl time.Duration) client {
	l := &link{Store: r.store, rig: r}
	c, err := dsync.NewClient(recordtest.Backend{Store: l, Pins: r.pins}, dsync.WithNamespace("ns"), dsync.WithTTL(ttl), dsync.WithLogger(zap.NewNop()))
	r.check(err)
	r.Cleanup(func() { _ = c.Close() })
	return client{c, l}
}

func (c client) mutex(key string) *dsync.Mutex { return dsync.NewMutex(c.Client, key) }

func (c client) hold(key string) *dsync.Lease {
	c.rig.Helper()
	ctx, cancel := context.WithTimeout(ctx, 10*ttl)
	defer cancel()
	l, err := c.mutex(key).Acquire(ctx)
	c.rig.check(err)
	return l
}

// session opens a session with no engine, which lives for that long unless the test renews it.
func (r *rig) session(ttl time.Duration) (backend.Session, *link) {
	l := &link{Store: r.store, rig: r}
	s, err := record.Open(ctx, l, backend.Config{Namespace: "ns", Owner: "me", TTL: ttl, Log: func(string) {}}, r.pins)
	r.check(err)
	r.Cleanup(s.Close)
	return s, l
}

func claim(key string, id uint64) backend.Claim {
	return backend.Claim{Ref: backend.Ref{Key: key, ID: id}, Weight: 1, Limit: 1}
}

func (r *rig) enqueue(s backend.Session, c backend.Claim) int64 {
	r.Helper()
	seq, _, err := s.Enqueue(ctx, c)
	r.check(err)
	return seq
}

func (r *rig) lostWithin(l *dsync.Lease, limit time.Duration) {
	r.Helper()
	if tasks.Sleep(l.Context(), limit+ms) || !errors.Is(l.Err(), dsync.ErrLost) {
		r.Fatalf("after %v, the lease has the error %v", limit, l.Err())
	}
}
