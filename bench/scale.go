package main

import (
	"context"
	"fmt"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"go.uber.org/zap"

	"github.com/dsync-go/dsync"
)

const scaleHead = "| Store | Test | At its size | At ten times that |\n|---|---|---|---|\n"

var quiet = dsync.WithLogger(zap.NewNop()) // losses are counted

// measureScale returns a table's row for each test, at its size and ten times that.
func measureScale(name string, s *server) (rows []string) {
	for _, test := range []struct {
		name    string
		size    int
		measure func(*server, int) string
	}{
		{"10,000 held leases", 10_000, heldLeases},
		{"1,000 waiting goroutines", 1000, func(s *server, n int) string { return waiters(s, 1, n) }},
		{"100 waiting clients", 100, func(s *server, n int) string { return waiters(s, n, 1) }},
	} {
		if !only.wants(contenderPart, test.name) {
			continue
		}
		plain, tenfold := test.measure(s, test.size), test.measure(s, 10*test.size)
		rows = append(rows, fmt.Sprintf("| %s | %s | %s | %s |\n", name, test.name, plain, tenfold))
		fmt.Print(rows[len(rows)-1])
	}
	return rows
}

func heap() int64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.GC() // empties the pools
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc)
}

func cpu() time.Duration {
	var usage syscall.Rusage
	must(syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

// holdKeys fills leases, each with a lease on a new key.
func holdKeys(ctx context.Context, c *dsync.Client, leases []*dsync.Lease) {
	prefix := newKey()
	each(len(leases), 128, func(i int) {
		var err error
		leases[i], err = dsync.NewMutex(c, fmt.Sprint(prefix, i)).Acquire(ctx)
		must(err)
	})
}

func heldLeases(s *server, n int) string {
	if s.maxLeases > 0 && n > s.maxLeases {
		return "past the limit for one client"
	}
	c, leases := s.open(quiet), make([]*dsync.Lease, n)
	defer c.Close()
	bytes, goroutines := heap(), runtime.NumGoroutine()
	holdKeys(background, c.Client, leases)
	used := cpu()
	time.Sleep(ttl) // four renewals
	used = cpu() - used
	least := heap()
	time.Sleep(ttl / 8) // one of the two looks falls between renewals
	bytes, goroutines = min(least, heap())-bytes, runtime.NumGoroutine()-goroutines
	var lost atomic.Int64
	each(n, 128, func(i int) {
		if leases[i].Release() != nil {
			lost.Add(1)
		}
	})
	return fmt.Sprintf("%d lost; %d B each; %+d goroutines; a renewal takes %d ms of CPU",
		lost.Load(), bytes/int64(n), goroutines, used.Milliseconds()/4)
}

// waiters lines up behind a holder, and passes the key down with no hand-off.
func waiters(s *server, clients, goroutines int) string {
	if clients > s.maxClients {
		return "past the server's connections"
	}
	holder, key := s.open(quiet), newKey()
	defer holder.Close()
	l, err := dsync.NewMutex(holder.Client, key).Acquire(background)
	must(err)
	ctx, cancel := context.WithCancel(background)
	defer cancel()
	const turns = 50
	var running sync.WaitGroup
	granted := make(chan time.Time, clients*goroutines)
	all := make([]opened, clients)
	each(clients, 8, func(i int) { all[i] = s.open(quiet, dsync.WithHandoff(0)) })
	defer each(clients, 64, func(i int) { all[i].Close() })
	for i, c := range all {
		for range goroutines {
			running.Go(func() {
				_ = dsync.NewMutex(c.Client, key).Do(ctx, func(context.Context, *dsync.Lease) error { granted <- time.Now(); return nil })
			})
		}
		for i%10 == 9 { // in tens, so that the queue is full when the clock starts
			if claims, err := holder.Inspect(ctx, key); err == nil && len(claims) > i || l.Err() != nil {
				break
			}
		}
	}
	time.Sleep(time.Second)
	idle := cpu()
	time.Sleep(ttl / 4)
	idle = cpu() - idle

	if l.Release() != nil {
		cancel()
		return "the holder lost its lease"
	}
	gaps, last := make([]time.Duration, turns-1), <-granted
	for i := range gaps {
		next := <-granted
		gaps[i], last = next.Sub(last), next
	}
	cancel()
	running.Wait()
	slices.Sort(gaps)
	return fmt.Sprintf("%.2f ms a hand-over; idle, %.1f%% of a core", gaps[len(gaps)/2].Seconds()*1000, 100*idle.Seconds()/(ttl/4).Seconds())
}
