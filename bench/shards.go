package main

import (
	"context"
	"fmt"
	"log"
	"slices"
	"sync"
	"time"

	"github.com/dsync-go/dsync"
)

const (
	shardCount  = 1024
	workerCount = 50
	shardsHead  = "| Store | Event | Settled after | Moves | Fewest |\n|---|---|--:|--:|--:|\n"
	idleHead    = "| Store | Renewals | Reads of the group | Other calls | Requests to the server |\n|---|--:|--:|--:|--:|\n"
)

// A fleet is workers on one key, and what their functions say of who has which shard.
type fleet struct {
	server *server
	key    string

	mu      sync.Mutex // guards the rest
	workers []*worker  // those that are alive
	owners  [shardCount]*worker
	starts  int       // calls of the function so far
	changed time.Time // when the last one began
}

type worker struct {
	meter *meter
	leave func()
}

func (f *fleet) join() {
	b, hangUp := f.server.dial()
	w := &worker{meter: &meter{Backend: b}}
	c := openOn(w.meter, hangUp, []dsync.ClientOption{quiet})
	ctx, cancel := context.WithCancel(background)
	var running sync.WaitGroup
	w.leave = func() { cancel(); running.Wait(); c.Close() }
	f.mu.Lock()
	f.workers = append(f.workers, w)
	f.mu.Unlock()
	running.Go(func() {
		err := dsync.NewShards(c.Client, f.key, shardCount).Run(ctx, func(ctx context.Context, shard int, _ *dsync.Lease) error {
			f.move(shard, nil, w)
			<-ctx.Done()
			f.move(shard, w, nil)
			return nil
		})
		if ctx.Err() == nil {
			must(err)
		}
	})
}

func (f *fleet) move(shard int, from, to *worker) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.owners[shard] != from {
		log.Panicf("shard %d has two owners", shard)
	}
	if f.owners[shard] = to; to != nil {
		f.starts, f.changed = f.starts+1, time.Now()
	}
}

// drop takes a worker off the list, and returns it with the number of its shards.
func (f *fleet) drop() (*worker, int) {
	f.mu.Lock()
	defer f.mu.Unlock()
	i := len(f.workers) / 2
	w, share := f.workers[i], f.shares()[i]
	f.workers = slices.Delete(f.workers, i, i+1)
	return w, share
}

// shares needs f.mu held.
func (f *fleet) shares() []int {
	shares := make([]int, len(f.workers))
	for _, owner := range f.owners {
		if i := slices.Index(f.workers, owner); i >= 0 {
			shares[i]++
		}
	}
	return shares
}

// settle waits until the live workers have shared out all shards evenly, and nothing has moved
// for two seconds. It returns the time of the last move, and the number of moves so far.
func (f *fleet) settle() (last time.Time, starts int) {
	for giveUp := time.Now().Add(10 * ttl); time.Now().Before(giveUp); time.Sleep(50 * time.Millisecond) {
		f.mu.Lock()
		shares, owned := f.shares(), 0
		last, starts = f.changed, f.starts
		f.mu.Unlock()
		for _, share := range shares {
			owned += share
		}
		if owned == shardCount && slices.Max(shares)-slices.Min(shares) <= 1 && time.Since(last) > 2*time.Second {
			return last, starts
		}
	}
	panic("the shards did not settle")
}

// measureShards returns a table's rows for a join, a leave and a crash, and one for a fleet at rest.
func measureShards(name string, s *server) (events []string, idle string) {
	f := &fleet{server: s, key: newKey()}
	for range workerCount - 1 {
		f.join()
	}
	_, starts := f.settle()
	var crashed *worker
	var began time.Time
	// Each event happens so many times. Its row has the slowest time, and the sum of the moves.
	measure := func(event string, times int, happen func() (fewest int), undo func()) {
		var slowest time.Duration
		var moves, fewest int
		for range times {
			began = time.Now()
			least := happen()
			last, now := f.settle()
			slowest, moves, fewest = max(slowest, last.Sub(began)), moves+now-starts, fewest+least
			undo()
			_, starts = f.settle()
		}
		events = append(events, fmt.Sprintf("| %s | %s | %.2f s | %d | %d |\n", name, event, slowest.Seconds(), moves, fewest))
		fmt.Print(events[len(events)-1])
	}
	join := func() int { f.join(); return shardCount / workerCount }
	leave := func() int { w, share := f.drop(); w.leave(); return share }
	measure("A join", 3, join, func() { leave() })
	f.join()
	_, starts = f.settle()
	measure("A clean leave", 3, leave, f.join)
	measure("A crash", 1, func() (share int) {
		crashed, share = f.drop()
		crashed.meter.crashAfterRenewal() // the worst moment
		began = time.Now()
		return share
	}, func() { crashed.leave(); f.join() })

	before, requests := f.calls(), s.requests()
	time.Sleep(ttl)
	after, each := f.calls(), workerCount*ttl.Seconds()
	idle = fmt.Sprintf("| %s | %.2f | %.2f | %.2f | %.2f |\n", name, float64(after[renewal]-before[renewal])/each,
		float64(after[reading]-before[reading])/each, float64(after[otherCall]-before[otherCall])/each, float64(s.requests()-requests)/each)
	fmt.Print(idle)
	var leaving sync.WaitGroup
	for _, w := range f.workers {
		leaving.Go(w.leave)
	}
	leaving.Wait()
	return events, idle
}

// calls adds up what the live workers have asked of their backends.
func (f *fleet) calls() (sum [callKinds]int64) {
	for _, w := range f.workers {
		for kind := range sum {
			sum[kind] += w.meter.calls[kind].Load()
		}
	}
	return sum
}
