package main

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"
)

// must panics on an error. The nearest attempt turns that into a failed measurement.
func must(err error) {
	if err != nil {
		panic(err)
	}
}

// catch returns f's panic as an error.
func catch(f func()) (err error) {
	defer func() {
		if why := recover(); why != nil {
			err = fmt.Errorf("%v", why)
		}
	}()
	f()
	return nil
}

// attempt returns what f returns, or an error if f panics or outlasts limit. A late f
// has its context cancelled and is left behind, since not every lock can be interrupted.
func attempt[T any](limit time.Duration, f func(context.Context) T) (zero T, _ error) {
	ctx, cancel := context.WithTimeout(background, limit)
	defer cancel()
	var value T
	done := make(chan error, 1)
	go func() { done <- catch(func() { value = f(ctx) }) }()
	select {
	case err := <-done:
		return value, err
	case <-ctx.Done():
		return zero, fmt.Errorf("not finished after %v", limit)
	}
}

// A group is a sync.WaitGroup whose Wait repeats the first panic of its goroutines.
type group struct {
	running sync.WaitGroup
	failure atomic.Pointer[error]
}

func (g *group) Go(f func()) {
	g.running.Go(func() {
		if err := catch(f); err != nil {
			g.failure.CompareAndSwap(nil, &err)
		}
	})
}

func (g *group) Wait() {
	g.running.Wait()
	if err := g.failure.Load(); err != nil {
		panic(*err)
	}
}

// each calls f(0) to f(n-1) on so many goroutines.
func each(n, width int, f func(i int)) {
	var next atomic.Int64
	var running group
	for range min(n, width) {
		running.Go(func() {
			for i := int(next.Add(1)) - 1; i < n; i = int(next.Add(1)) - 1 {
				f(i)
			}
		})
	}
	running.Wait()
}
