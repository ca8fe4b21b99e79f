package main

import (
	"fmt"
	"log"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"github.com/dsync-go/dsync/internal/testserver/testkubernetes"
)

const (
	replicaCount  = 3
	handOvers     = 7 // of each kind, for each library
	idleWindow    = time.Minute
	electionsHead = "| Library | Hand-over after a clean stop | After a crash | Idle requests a second, 1 election | 100 elections |\n|---|--:|--:|--:|--:|\n"
)

// A lenient host lets its caller recover from a skip.
type lenient struct{ *host }

type skip string

func (lenient) Skipf(format string, args ...any) { panic(skip(fmt.Sprintf(format, args...))) }

// startKubernetes returns nil if there is no API server to start.
func startKubernetes(h *host) *testkubernetes.Cluster {
	defer func() {
		switch why := recover().(type) {
		case nil:
		case skip:
			log.Printf("Elections on Kubernetes were not measured, and their table is left as it is (%s).", why)
		default:
			panic(why)
		}
	}()
	return testkubernetes.Start(lenient{h})
}

// A trial is one measurement, on elections and replicas of its own.
type trial struct {
	cluster *testkubernetes.Cluster
	library *library
	name    string
}

// deploy starts the replicas at random moments, and returns when each election has a leader.
func (t trial) deploy(elections int) (offices []*office, replicas []*replica) {
	for i := range elections {
		offices = append(offices, &office{name: fmt.Sprint(t.name, "-", i)})
	}
	for i := range replicaCount {
		time.Sleep(rand.N(3 * time.Second))
		replicas = append(replicas, t.library.start(t.cluster, fmt.Sprint("replica-", i), ttl, offices...))
	}
	awaitAll(offices, 1)
	return offices, replicas
}

func awaitAll(offices []*office, number int) (last term) {
	for _, o := range offices {
		var err error
		last, err = o.await(number, 3*ttl)
		must(err)
	}
	return last
}

// handOver returns the seconds from the leader's end to the start of the next one's function.
func (t trial) handOver(end func(*replica)) (float64, []*replica) {
	offices, replicas := t.deploy(1)
	time.Sleep(ttl/3 + rand.N(ttl))
	leader, began := awaitAll(offices, 1).leader, time.Now()
	end(leader)
	return awaitAll(offices, 2).began.Sub(began).Seconds(), replicas
}

// idle returns the requests that all replicas together make each second while no leader changes.
func (t trial) idle(elections int) (float64, []*replica) {
	offices, replicas := t.deploy(elections)
	sent := func() (sum int64) {
		for _, r := range replicas {
			sum += r.requests.Load()
		}
		return sum
	}
	time.Sleep(ttl) // for the last replica to join every election
	before := sent()
	time.Sleep(idleWindow)
	after := sent()
	awaitAll(offices, 1)
	return float64(after-before) / idleWindow.Seconds(), replicas
}

// measureElections returns a table's rows, or none if there is no API server.
func measureElections(h *host) (rows []string) {
	cluster := startKubernetes(h)
	if cluster == nil {
		return nil
	}
	libraries := slices.DeleteFunc([]*library{dsyncPlain, dsyncPinned, clientGo}, func(l *library) bool { return !only.wants(contenderPart, l.name) })
	var (
		trials   sync.WaitGroup
		count    int
		mu       sync.Mutex // guards the rest
		replicas []*replica
		failure  any
	)
	launch := func(l *library, figure *float64, measure func(trial) (float64, []*replica)) {
		count++
		t := trial{cluster, l, fmt.Sprint("trial-", count)}
		trials.Go(func() {
			var started []*replica
			defer func() { // a panic here would leave the servers running
				mu.Lock()
				defer mu.Unlock()
				replicas = append(replicas, started...)
				if why := recover(); why != nil {
					failure = why
				}
			}()
			*figure, started = measure(t)
		})
	}
	// No replica stops until all trials have ended, so that none disturbs another.
	finish := func() {
		trials.Wait()
		each(len(replicas), 8, func(i int) { replicas[i].stop() })
		if replicas = nil; failure != nil {
			panic(failure)
		}
	}

	figures := make([]struct {
		clean, crash [handOvers]float64
		one, hundred float64
	}, len(libraries))
	for i, l := range libraries {
		for n := range handOvers {
			launch(l, &figures[i].clean[n], func(t trial) (float64, []*replica) { return t.handOver(func(r *replica) { r.stop() }) })
			launch(l, &figures[i].crash[n], func(t trial) (float64, []*replica) { return t.handOver(func(r *replica) { r.cut() }) })
		}
	}
	finish()
	for i, l := range libraries {
		launch(l, &figures[i].one, func(t trial) (float64, []*replica) { return t.idle(1) })
		launch(l, &figures[i].hundred, func(t trial) (float64, []*replica) { return t.idle(100) })
	}
	finish()

	fmt.Print(electionsHead)
	for i, f := range figures {
		slices.Sort(f.clean[:])
		slices.Sort(f.crash[:])
		rows = append(rows, fmt.Sprintf("| %s | %.0f ms (%.0f to %.0f) | %.1f s (%.1f to %.1f) | %.1f | %.1f |\n", libraries[i].name,
			1000*f.clean[handOvers/2], 1000*f.clean[0], 1000*f.clean[handOvers-1],
			f.crash[handOvers/2], f.crash[0], f.crash[handOvers-1], f.one, f.hundred))
		fmt.Print(rows[i])
	}
	return rows
}
