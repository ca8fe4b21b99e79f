package dsync_test

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/dsync-go/dsync"
	"github.com/dsync-go/dsync/backend/memory"
	"github.com/dsync-go/dsync/dsynctest"
)

// A handler calls its functions in place of the methods of the same names.
type handler struct {
	slog.Handler
	enabled func(slog.Level) bool
	handle  func(slog.Record)
}

func (h handler) Enabled(_ context.Context, l slog.Level) bool { return h.enabled(l) }

func (h handler) Handle(_ context.Context, r slog.Record) error {
	h.handle(r)
	return nil
}

func TestWithSlog(t *testing.T) {
	bubble(t, "reports a loss with its attributes", func(t *testing.T) {
		p, records := newTap(memory.New()), make(chan slog.Record, 10)
		c := connect(t, p, dsync.WithSlog(slog.New(handler{
			enabled: func(l slog.Level) bool { return l >= slog.LevelWarn },
			handle:  func(r slog.Record) { records <- r },
		})))
		l := hold(t, dsync.NewMutex(c, "k", dsync.WithLabel("stock")).Acquire)
		p.set(func(context.Context, string) error { return io.EOF })
		if r := <-records; r.Level != slog.LevelWarn {
			t.Errorf("the failed renewal is logged as %v", r)
		}
		r := <-records
		attrs := slices.Collect(r.Attrs)
		want := []slog.Attr{slog.String("key", "k"), slog.String("label", "stock"), slog.String("token", l.Token().String())}
		if r.Level != slog.LevelError || r.Message != "dsync: lease lost" || !slices.EqualFunc(attrs[:3], want, slog.Attr.Equal) {
			t.Fatalf("the loss is logged as %v", r)
		}
		if why, _ := attrs[4].Value.Any().(error); !errors.Is(why, io.EOF) {
			t.Errorf("the renewal's error is logged as %#v", attrs[4].Value.Any())
		}
	})

	bubble(t, "takes nil", func(t *testing.T) {
		is(t, hold(t, dsync.NewMutex(connect(t, memory.New(), dsync.WithSlog(nil)), "k").Acquire).Release(), nil)
	})

	for name, misbehave := range map[string]func(context.Context){
		"blocks": func(ctx context.Context) { <-ctx.Done() },
		"panics": func(context.Context) { panic("the handler panics") },
	} {
		for _, method := range []string{"Enabled", "Handle"} {
			bubble(t, "keeps leases if "+method+" "+name, func(t *testing.T) {
				var calls atomic.Int64
				in := func(m string) bool {
					if m == method {
						calls.Add(1)
						misbehave(t.Context())
					}
					return true
				}
				store := dsynctest.NewStore(t)
				c := store.Client(dsync.WithSlog(slog.New(handler{
					enabled: func(slog.Level) bool { return in("Enabled") },
					handle:  func(slog.Record) { in("Handle") },
				})))
				kept, lost := hold(t, dsync.NewMutex(c, "kept").Acquire), hold(t, dsync.NewMutex(c, "lost").Acquire)
				store.Lose("lost")
				store.Down()
				time.Sleep(4 * time.Second)
				store.Up()
				time.Sleep(time.Minute)
				is(t, lost.Release(), dsync.ErrLost)
				is(t, kept.Release(), nil)
				if calls.Load() < 2 {
					t.Error("the loss and the outage were not both logged")
				}
			})
		}
	}
}
