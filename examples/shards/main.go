// Shards spreads 32 shards over worker processes that share a SQLite file. It starts
// five workers, kills one, adds one, and restarts them all in turn. After each step it
// draws the owners, with the moves made and the fewest possible. The use of dsync is all
// in worker.go.
//
//	go run ./examples/shards            # the shards of a worker that restarts wait for it
//	go run ./examples/shards -delay 0   # they go to the others and back: twice the moves
package main

import (
	"context"
	"flag"
	"fmt"
	"log"
	"os"
	"os/signal"
	"path/filepath"
	"syscall"
	"time"

	"github.com/dsync-go/dsync/backend/sqlite"
)

const shardCount = 32

var (
	ttl   = flag.Duration("ttl", 3*time.Second, "how long a killed worker keeps its shards")
	delay = flag.Duration("delay", 3*time.Second, "how long a leaver's shards then stay vacant, in case it comes back")
)

func main() {
	log.SetFlags(0)
	flag.Parse()
	var err error
	if name := os.Getenv(nameEnv); name != "" {
		err = work(name, os.Getenv(storeEnv))
	} else {
		err = play()
	}
	if err != nil {
		log.Fatal(err)
	}
}

func play() error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	dir, err := os.MkdirTemp("", "shards")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir) //nolint:errcheck // only a temporary folder
	f, err := newFleet(ctx, sqlite.URL(filepath.Join(dir, "locks.db")))
	if err != nil {
		return err
	}
	defer f.close()

	fmt.Println("Each letter is the owner of a shard. A capital is a shard that has just moved to a new process.")
	for _, act := range []struct {
		story, verb, names string
		do                 func(name string) error
	}{
		{"Five workers start. Each takes its share from the others, and nothing else moves.", "start", "abcde", f.start},
		{fmt.Sprintf("One crashes. Its shards move after the TTL of %v and the rebalance delay of %v.", *ttl, *delay), "kill", "c", f.kill},
		{"A new one joins.", "start", "f", f.start},
		{"All restart in turn. " + restartStory(), "restart", "abdef", f.restart},
	} {
		fmt.Printf("\n%s\n", act.story)
		for _, letter := range act.names {
			name := string(letter)
			f.board.moves = [shardCount]int{}
			before := f.board.owners
			if err := act.do(name); err != nil {
				return err
			}
			if err := f.settle(); err != nil {
				return err
			}
			fmt.Printf("  %-7s %s  %s  moves %2d, fewest possible %2d\n",
				act.verb, name, f.board.draw(), f.board.moved(), fewestMoves(before, name, len(f.workers)))
		}
	}
	return nil
}

func restartStory() string {
	if *delay <= 0 {
		return "With no rebalance delay, the others take over in the meantime."
	}
	return "The rebalance delay keeps each worker's shards for it, so they move only once."
}
