package main

import (
	"context"
	"fmt"
	"slices"
	"time"

	"golang.org/x/text/language"
	"golang.org/x/text/message"

	"github.com/dsync-go/dsync"
)

const (
	growthHead  = "| Store | Measure | From | To | Growth |\n|---|---|--:|--:|--:|\n"
	growthLimit = time.Minute      // for one test
	fillLimit   = 20 * time.Second // for filling one semaphore
)

// A growthTest measures how one of dsync's costs changes with size.
type growthTest struct {
	name    string
	measure func(context.Context, site) []growthRow
}

// A site is what a growth test runs on.
type site struct {
	plan
	deployment
	host *host // cleans up when the test ends
}

// A growthRow is a row of the table. A single figure goes in to.
type growthRow struct{ measure, from, to, growth string }

func compared(measure, format string, from, to float64) growthRow {
	return growthRow{measure, fmt.Sprintf(format, from), fmt.Sprintf(format, to), fmt.Sprintf("%.1f×", to/from)}
}

func count(n int) string { return message.NewPrinter(language.English).Sprint(n) }

var commonGrowth = []growthTest{{"semaphore", semaphoreGrants}, {"bytes", grantBytes}, {"permits", heldPermits}}

func (p plan) measureGrowth(test growthTest, d deployment) ([]growthRow, error) {
	return attempt(growthLimit, func(ctx context.Context) (rows []growthRow) {
		withServers(func(h *host) { rows = test.measure(ctx, site{p, d, h}) })
		return rows
	})
}

// queueUp connects clients that take turns on one key as fast as they can.
func queueUp(s *server, clients, permits int) *rig {
	who := contender{name: "dsync", connect: dsyncLocks(s.open, quiet), requests: s.requests}
	return connect(who, workload{clients: clients, goroutines: 1, permits: permits}, newKey())
}

func semaphoreGrants(_ context.Context, s site) []growthRow {
	cost := func(clients int) float64 {
		r := queueUp(s.direct(), clients, 3)
		defer r.close()
		return 1000 / r.run(4*s.window).rate
	}
	n := s.semaphoreClients
	return []growthRow{compared(fmt.Sprintf("Time for each grant, from %d to %d clients on a semaphore of three", n, 10*n), "%.2f ms", cost(n), cost(10*n))}
}

func grantBytes(_ context.Context, s site) []growthRow {
	counter := startRelay(s.host, s.addr, 0)
	cost := func(clients int) float64 {
		r := queueUp(s.at(counter.addr), clients, 0)
		defer r.close()
		var edges []int64
		rate := r.runWatched(s.long(), func() { edges = append(edges, counter.bytes.Load()) }).rate
		return float64(edges[1]-edges[0]) / (rate * s.long().Seconds())
	}
	n := s.mutexClients
	return []growthRow{compared(fmt.Sprintf("Bytes for each grant, from %d to %d clients on a mutex", n, 10*n), "%.0f B", cost(n), cost(10*n))}
}

func heldPermits(ctx context.Context, s site) []growthRow {
	n := s.permits
	var small [3]float64 // these are short, and so noisy
	for i := range small {
		small[i], _ = fill(ctx, s.direct(), n)
	}
	slices.Sort(small[:])
	large, held := fill(ctx, s.direct(), 10*n)
	row := compared(fmt.Sprintf("Time for each permit, from %s to %s held on one key", count(n), count(10*n)), "%.3f ms", small[1], large)
	if held < 10*n {
		row.to += fmt.Sprintf(" (stopped at %s)", count(held))
	}
	return []growthRow{row}
}

// fill has n goroutines each take a permit of one semaphore, for at most fillLimit.
// It returns the milliseconds for each permit that was granted, and their number.
func fill(ctx context.Context, s *server, n int) (ms float64, held int) {
	c := s.open(quiet)
	defer c.Close()
	ctx, cancel := context.WithTimeout(ctx, fillLimit)
	defer cancel()
	semaphore, leases, began := dsync.NewSemaphore(c.Client, newKey(), int64(n)), make([]*dsync.Lease, n), time.Now()
	each(n, n, func(i int) {
		var err error
		if leases[i], err = semaphore.Acquire(ctx, 1); ctx.Err() == nil {
			must(err)
		}
	})
	took := time.Since(began)
	leases = slices.DeleteFunc(leases, func(l *dsync.Lease) bool { return l == nil })
	each(len(leases), 256, func(i int) {
		if ctx.Err() == nil { // or else Close removes the rest
			must(leases[i].Release())
		}
	})
	return 1000 * took.Seconds() / float64(len(leases)), len(leases)
}

func renewalRequests(ctx context.Context, s site) []growthRow {
	const period = ttl / 4 // between renewals
	server, leases := s.direct(), make([]*dsync.Lease, s.leases)
	c := server.open(quiet)
	defer c.Close()
	holdKeys(ctx, c.Client, leases)
	before := -1
	for before != server.requests() && ctx.Err() == nil { // so as not to begin in the middle of a renewal
		before = server.requests()
		time.Sleep(s.idle / 100)
	}
	watched := s.idle / 2
	time.Sleep(watched)
	requests := float64(server.requests()-before) * period.Seconds() / watched.Seconds()
	for _, l := range leases {
		must(l.Err())
	}
	return []growthRow{{measure: fmt.Sprintf("Requests to renew %s leases", count(s.leases)), to: count(int(requests))}}
}
