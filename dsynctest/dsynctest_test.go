package dsynctest_test

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/goleak"

	"github.com/dsync-go/dsync"
	"github.com/dsync-go/dsync/dsynctest"
	"github.com/dsync-go/dsync/internal/storetest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func is(t *testing.T, err, want error) {
	t.Helper()
	if !errors.Is(err, want) {
		t.Fatalf("got %v, want %v", err, want)
	}
}

func TestLossIsSynchronous(t *testing.T) {
	test := func(t *testing.T) {
		store := dsynctest.NewStore(t)
		a, b := store.Client(), store.Client()
		err := dsync.NewMutex(a, "k").Do(t.Context(), func(ctx context.Context, l *dsync.Lease) error {
			if store.Lose("other") || !store.Lose("k") || store.Lose("k") {
				t.Error("Lose must report whether there was a lease")
			}
			is(t, context.Cause(ctx), dsync.ErrLost)
			next, err := dsync.NewMutex(b, "k").TryAcquire(t.Context())
			if is(t, err, nil); next.Token() <= l.Token() {
				t.Error("the token did not rise")
			}
			return nil
		})
		is(t, err, dsync.ErrLost)
	}
	t.Run("in real time", test)
	synctest.Test(t, test)
}

func TestLoseLeaseSparesOtherReaders(t *testing.T) {
	store := dsynctest.NewStore(t)
	rw := dsync.NewRWMutex(store.Client(), "k")
	first, err1 := rw.AcquireRead(t.Context())
	second, err2 := rw.AcquireRead(t.Context())
	is(t, errors.Join(err1, err2), nil)
	store.LoseLease(first)
	is(t, first.Err(), dsync.ErrLost)
	is(t, second.Release(), nil)
}

func TestOutage(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := dsynctest.NewStore(t)
		a, b := store.Client(), store.Client()
		l := storetest.Lock(t, a, "k")
		w := storetest.Line(t, "k", b)[0]

		store.Down()
		_, err := dsync.NewMutex(b, "free").TryAcquire(t.Context())
		is(t, err, dsync.ErrUnavailable)
		is(t, dsync.NewLimiter(b, "rate", dsync.Rate{N: 1, Per: time.Second}).TryWait(t.Context()), dsync.ErrUnavailable)
		store.Up()
		is(t, errors.Join(l.Err(), a.Ping(t.Context())), nil)

		store.Down()
		time.Sleep(time.Minute)
		is(t, l.Err(), dsync.ErrLost)
		w.StillWaits(t)
		store.Up()
		_, err = dsync.NewMutex(a, "free").TryAcquire(t.Context())
		is(t, errors.Join(err, w.Lease(t).Release()), nil)
	})
}

func TestSetValueNeedsTheStore(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := dsynctest.NewStore(t)
		group := dsync.NewGroup(store.Client(), "k")
		l, err := group.Join(t.Context(), "first")
		is(t, err, nil)
		store.Down()
		is(t, l.SetValue(t.Context(), "second"), dsync.ErrUnavailable)
		store.Up()
		is(t, l.SetValue(t.Context(), "third"), nil)
		if members, err := group.Members(t.Context()); len(members) != 1 || members[0].Value != "third" {
			t.Errorf("the members are %+v (%v)", members, err)
		}
	})
}
