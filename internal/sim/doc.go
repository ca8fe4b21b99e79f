// Package sim holds dsync to its promises with a seeded simulation. It has only
// tests, and they use only the public API.
//
// Each seed makes a world on the fake clock of testing/synctest: a store, and
// several clients whose goroutines call random primitives. The links to the
// store take up to 300 ms, lose requests and replies, deliver them late and go
// down. Calls are cancelled, claims are evicted, clocks are skewed, clients crash
// or shut down, and hooks, loggers and contexts misbehave. The world records
// what happens, and then checks each promise against that record. Before each
// operation it also takes a snapshot, which must agree with the record.
//
//	go test ./internal/sim               # 200 seeds, or 25 with -short
//	go test ./internal/sim -seeds 5000
//	go test ./internal/sim -run Simulation -operations 10000000
//	go test ./internal/sim -run Simulation -seed 17 -v   # replay one seed
//	go test ./internal/sim -planted -v   # show that planted bugs are caught
//
// One seed in four uses only limiters and gates: on faulty links, on calm ones,
// one call at a time, or in fast loops. Rates are checked against the plain token
// bucket in bucket_test.go, and against what the store held at each moment. Their
// known exceptions are counted, and the counts are printed at the end.
//
// Three seeds in sixteen run a fleet of workers that share shards or an election
// with priorities; -fleets runs only those. The workers come and go on faulty links,
// and must then settle. After that, one at a time joins, leaves, crashes or restarts,
// and each move is counted. Seed 41 has 100 workers that are 40 ms from the store.
//
// Seeds above 1,000,000 have one Job or one Latch. A tenth as many of them run, or
// only they with -scripts. A job's replicas meet faults and stop near due times and
// during tries, and one seed in sixteen lasts two weeks. A latch is reset as soon as
// it opens, while calls of Done are still under way. Seed 1000001 has 100 replicas
// that are 40 ms from the store, and 1000002 has 1,000 parts from 100 such clients.
//
// Seeds above 2,000,000 run on internal/record, over records in memory. A quarter as
// many of them run, or only they with -records. There the faults hit each request for
// a record, and watches break or stall. Records are stamped by servers whose clocks
// differ, and are far from the clients'. Some stores cannot be watched, and some use a
// clock for their versions. records_test.go states what the checks allow such a store.
//
// A seed fixes the clients, the faults and each goroutine's choices. It cannot
// fix Go's scheduler or the jitter of dsync's retries, so -seed runs the seed up
// to 100 times and stops at the first failure. If a panic ends the process, the
// seed is among the labels in the goroutine's stack.
//
// To add a primitive, copy semaphore_test.go and add its function to the list in
// world_test.go. Calls made through an actor's call, acquire and do methods are
// checked for exclusion, tokens, errors, timing and leftovers. Pass any check
// that is special to the primitive to the world's afterwards method, as
// once_test.go does.
package sim
