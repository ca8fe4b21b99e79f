package backendkit_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"reflect"
	"strconv"
	"testing"
	"testing/synctest"
	"time"

	"github.com/dsync-go/dsync/backend"
	"github.com/dsync-go/dsync/internal/backendkit"
)

func TestLocateNamesTheNearestClaimThatMustLeave(t *testing.T) {
	reader, writer := backend.Entry{Weight: 1, Limit: backend.Unlimited}, backend.Entry{Weight: 1, Limit: 1}
	half := backend.Entry{Weight: 1, Limit: 2}
	for name, c := range map[string]struct {
		queue []backend.Entry
		want  backendkit.Place
	}{
		"alone":                  {[]backend.Entry{writer}, backendkit.Place{Seq: 7, Granted: true}},
		"among readers":          {[]backend.Entry{reader, reader}, backendkit.Place{Seq: 7, Granted: true}},
		"reader behind a writer": {[]backend.Entry{writer, writer, reader, reader}, backendkit.Place{Seq: 7, Blockers: []string{"1"}}},
		"either may leave":       {[]backend.Entry{half, half, half, half}, backendkit.Place{Seq: 7, Blockers: []string{"1", "2"}}},
	} {
		last := len(c.queue) - 1
		c.queue[last].Seq = 7
		if got := backendkit.Locate(append(c.queue, writer), last, strconv.Itoa); !reflect.DeepEqual(got, c.want) {
			t.Errorf("%s: got %+v, want %+v", name, got, c.want)
		}
	}
}

func TestRefusedTryIsBusyEvenIfItsRemovalFails(t *testing.T) {
	waiting, granted := backendkit.Place{Seq: 7}, backendkit.Place{Seq: 7, Granted: true}
	for name, c := range map[string]struct {
		try      bool
		at, want backendkit.Place
		err      error
		removals int
	}{
		"waiter":                {at: waiting, want: waiting},
		"granted try":           {try: true, at: granted, want: granted},
		"refused try":           {try: true, at: waiting, err: backend.ErrBusy, removals: 1},
		"try that never joined": {try: true, err: backend.ErrBusy},
	} {
		removals := 0
		got, err := backendkit.FinishEnqueue(backend.Claim{Try: c.try}, c.at, func() error {
			removals++
			return io.EOF
		})
		if !reflect.DeepEqual(got, c.want) || !errors.Is(err, c.err) || removals != c.removals {
			t.Errorf("%s: got %+v, %v after %d removals", name, got, err, removals)
		}
	}
}

func TestWaitRereadsOnEventsAndPolls(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		events := make(chan int)
		backstop := backendkit.Backstop[int]{Events: events}
		pause := func(ctx context.Context, _ backendkit.Place) error {
			_, _, err := backstop.Wait(ctx, time.Second)
			return err
		}
		began := time.Now()
		var reads []time.Duration
		reread := func(context.Context) (backendkit.Place, error) {
			reads = append(reads, time.Since(began))
			return backendkit.Place{Seq: 7, Granted: len(reads) == 3}, nil
		}
		time.AfterFunc(1500*time.Millisecond, func() { events <- 1 })
		seq, err := backendkit.Wait(t.Context(), backendkit.Place{}, pause, reread)
		if got := fmt.Sprint(reads); seq != 7 || err != nil || got != "[1s 1.5s 2.5s]" {
			t.Errorf("got %d, %v after reads at %s", seq, err, got)
		}

		gone := func(context.Context) (backendkit.Place, error) { return backendkit.Place{}, backend.ErrGone }
		if _, err := backendkit.Wait(t.Context(), backendkit.Place{}, pause, gone); !errors.Is(err, backend.ErrGone) {
			t.Errorf("for a claim that has left, got %v", err)
		}
		ctx, cancel := context.WithTimeout(t.Context(), time.Millisecond)
		defer cancel()
		if _, err := backendkit.Wait(ctx, backendkit.Place{}, pause, gone); !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("after the deadline, got %v", err)
		}
		close(events)
		if _, err := backendkit.Wait(t.Context(), backendkit.Place{}, pause, gone); !errors.Is(err, backendkit.ErrWatchEnded) {
			t.Errorf("after the watch ended, got %v", err)
		}
	})
}
