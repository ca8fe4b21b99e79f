package main

import "time"

// A plan has the sizes and the lengths of the measurements.
type plan struct {
	repeats   int
	window    time.Duration // the length of most runs
	workloads []workload

	// A growth test compares a size with ten times that.
	semaphoreClients, mutexClients, permits int

	leases        int
	pooledClients int
	idle          time.Duration // how long clients are left alone
	snapshotAge   time.Duration
}

var fullPlan = plan{
	repeats: 5,
	window:  400 * time.Millisecond,
	workloads: []workload{
		{name: "single", clients: 1, goroutines: 1, ownKeys: true},
		{name: "parallel", clients: 1, goroutines: 64, ownKeys: true},
		{name: "contended", clients: 8, goroutines: 1, hold: time.Millisecond},
		{name: "hot", clients: 4, goroutines: 64, hold: 50 * time.Microsecond},
	},
	semaphoreClients: 16, mutexClients: 10, permits: 1000,
	leases: 100_000, pooledClients: 1000,
	idle: ttl, snapshotAge: 10 * time.Second,
}

// long is the length of a run that needs more time than most to settle.
func (p plan) long() time.Duration { return p.window * 5 / 2 }

func (p plan) workload(name string) workload {
	for _, w := range p.workloads {
		if w.name == name {
			return w
		}
	}
	panic("no workload is named " + name)
}
