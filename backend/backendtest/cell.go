package backendtest

import (
	"errors"
	"fmt"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/dsync-go/dsync"
	"github.com/dsync-go/dsync/backend"
)

var cellTests = suite{
	quick: []test{swapComparesValues, cellsAreApartFromKeys, missingCellsAreUnsupported},
	heavy: []test{swapIsAtomic, cellNamesAreComparedExactly},
	timed: []test{cellsAreKeptAsLongAsAsked},
}

func (s *session) holds(name, want string) {
	s.e.Helper()
	cell, err := s.Load(s.e.ctx, name)
	s.e.ok(err)
	equal(s.e, fmt.Sprintf("cell %.20q", name), cell.Value, want)
}

func swapComparesValues(e *env) {
	e.needCounts()
	a, b := e.session(), e.session()
	values := []string{"", "1", "01", "a", "A", "a ", everyByte(128), "1", ""}
	for i, to := range values[1:] {
		for _, wrong := range values[:5] {
			if wrong != values[i] {
				e.is(b.Swap(e.ctx, key, wrong, "wrong", 0), backend.ErrConflict)
			}
		}
		e.ok(a.Swap(e.ctx, key, values[i], to, time.Duration(i%2)*time.Hour))
		b.holds(key, to)
	}
	if e.store.Residue != nil {
		equal(e, "items left by an empty cell", e.store.Residue(e.T, e.namespace), 0)
	}
}

func cellsAreApartFromKeys(e *env) {
	e.needCounts()
	s, c := e.session(), e.client()
	e.ok(s.Swap(e.ctx, key, "", "v", 0))
	e.lists(c, "")
	e.ok(e.hold(c.mutex().TryAcquire).Release())
	e.ok(s.Revoke(e.ctx))
	e.session().holds(key, "v")
	e.namespace += "2"
	e.session().holds(key, "")
}

func missingCellsAreUnsupported(e *env) {
	if !e.store.Uncounted {
		e.Skip("the store has cells")
	}
	c, rate := e.client(), dsync.Rate{N: 1, Per: time.Second}
	e.is(dsync.NewLimiter(c.Client, key, rate).Wait(e.ctx), errors.ErrUnsupported)
	e.is(dsync.NewOnce(c.Client, key).Do(e.ctx, nil), errors.ErrUnsupported)
	e.is(errOf(dsync.NewPeriodic(c.Client, key, time.Hour).Do(e.ctx, nil)), errors.ErrUnsupported)
	e.refused(dsync.NewGate(c.Client, key, 1, rate).Acquire, errors.ErrUnsupported)
	e.refused(c.permits(1, 2), errors.ErrUnsupported)
	e.clears(promptly)
}

func cellNamesAreComparedExactly(e *env) {
	e.needCounts()
	s := e.session()
	names := append([]string{everyByte(576), "#cells"}, oddKeys...)
	for i, name := range names {
		e.ok(s.Swap(e.ctx, name, "", strconv.Itoa(i), 100*365*24*time.Hour))
	}
	for i, name := range names {
		s.holds(name, strconv.Itoa(i))
	}
}

func swapIsAtomic(e *env) {
	e.needCounts()
	sessions := []*session{e.session(), e.session(), e.session(), e.session()}
	var swaps atomic.Int64
	e.crowd(len(sessions), func(i int) error {
		for range 30 {
			cell, err := sessions[i].Load(e.ctx, key)
			if err != nil {
				return err
			}
			// An error other than a conflict may be a deadlock that undid the swap.
			if n, _ := strconv.Atoi(cell.Value); sessions[i].Swap(e.ctx, key, cell.Value, strconv.Itoa(n+1), time.Hour) == nil {
				swaps.Add(1)
			}
		}
		return nil
	})
	sessions[0].holds(key, fmt.Sprint(swaps.Load()))
}

func cellsAreKeptAsLongAsAsked(e *env) {
	e.needCounts()
	const keep = 1500 * time.Millisecond
	e.client() // some stores leave the clearing to live clients
	s := e.session()
	e.ok(s.Swap(e.ctx, "renewed", "", "1", time.Millisecond*500))
	e.ok(s.Swap(e.ctx, "for good", "", "1", 0))
	if err := s.Swap(e.ctx, "renewed", "1", "2", time.Hour); errors.Is(err, backend.ErrConflict) {
		e.ok(s.Swap(e.ctx, "renewed", "", "2", time.Hour))
	}
	sent := time.Now()
	e.ok(s.Swap(e.ctx, key, "", "v", keep))
	s.close()

	reader := e.session()
	for cell := (backend.Cell{Value: "v"}); cell.Value != ""; time.Sleep(moment) {
		e.since(sent, patience, "emptying the cell")
		var err error
		reader.renew()
		cell, err = reader.Load(e.ctx, key)
		if e.ok(err); cell.Value == "" && time.Since(sent) < keep {
			e.Fatalf("the cell was empty after %v, of %v", time.Since(sent), keep)
		}
	}
	reader.holds("renewed", "2")
	reader.holds("for good", "1")
}
