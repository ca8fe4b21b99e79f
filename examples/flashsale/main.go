// Flashsale has buyers race for limited stock. Each purchase reads the stock
// from a file, takes a payment and writes the stock back, which is correct only
// under a lock.
//
//	go run ./examples/flashsale                                # processes that lock in a SQLite file
//	go run ./examples/flashsale -store redis://127.0.0.1:6379  # or in another store
//	go run ./examples/flashsale -unlocked                      # oversells, and exits 1
package main

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"github.com/dsync-go/dsync"
	"github.com/dsync-go/dsync/backend/sqlite"

	// These are the other stores but Kubernetes, which is too slow for a flash sale.
	_ "github.com/dsync-go/dsync/backend/etcd"
	_ "github.com/dsync-go/dsync/backend/memory"
	_ "github.com/dsync-go/dsync/backend/mysql"
	_ "github.com/dsync-go/dsync/backend/postgres"
	_ "github.com/dsync-go/dsync/backend/redis"
	_ "github.com/dsync-go/dsync/backend/redlock"
	_ "github.com/dsync-go/dsync/backend/zookeeper"
)

var (
	store    = flag.String("store", "", "`URL` of the lock store (default: a new SQLite file)")
	procs    = flag.Int("procs", 4, "number of buyers: goroutines on mem://, otherwise processes")
	stock    = flag.Int("stock", 1000, "items for sale")
	payment  = flag.Duration("payment", time.Millisecond, "time between reading the stock and writing it")
	unlocked = flag.Bool("unlocked", false, "buy without the lock")
)

var errSoldOut = errors.New("sold out")

func main() {
	log.SetFlags(0)
	flag.Parse()
	if *procs < 1 || *stock < 1 {
		log.Fatal("-procs and -stock must be at least 1")
	}
	run := sell
	if os.Getenv(shelfEnv) != "" {
		run = serveParent
	}
	if err := run(); err != nil {
		log.Fatal(err)
	}
}

// sell stocks the shelf, lets the buyers at it together and checks the totals.
func sell() error {
	dir, err := os.MkdirTemp("", "flashsale")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir) //nolint:errcheck // only a temporary folder

	s := shelf(filepath.Join(dir, rand.Text()))
	if err := s.write(*stock); err != nil {
		return err
	}
	buyer := buyInChild
	if strings.HasPrefix(*store, "mem://") {
		buyer = buy // other processes cannot see this one's memory
	}

	var ready, done sync.WaitGroup
	bought, errs := make([]int, *procs), make([]error, *procs)
	ready.Add(*procs)
	for i := range *procs {
		done.Go(func() {
			arrive := sync.OnceFunc(ready.Done)
			defer arrive() // a buyer that fails must not hold up the rest
			bought[i], errs[i] = buyer(s, func() { arrive(); ready.Wait() })
		})
	}
	ready.Wait()
	start := time.Now()
	done.Wait()
	elapsed := time.Since(start)
	if err := cmp.Or(errs...); err != nil {
		return err
	}

	sold := 0
	for _, n := range bought {
		sold += n
	}
	fmt.Printf("sold %d of %d, oversold %d\n", sold, *stock, max(sold-*stock, 0))
	fmt.Printf("%.0f sales/s, by buyer %v\n", float64(sold)/elapsed.Seconds(), bought)
	if sold != *stock {
		return errors.New("sales do not match the stock")
	}
	return nil
}

// buy connects, calls awaitStart, and buys until the shelf is empty.
func buy(s shelf, awaitStart func()) (bought int, err error) {
	ctx := context.Background()
	client, err := dsync.Open(ctx, cmp.Or(*store, sqlite.URL(string(s)+".db")))
	if err != nil {
		return 0, err
	}
	defer client.Close()
	mu := dsync.NewMutex(client, s.key())

	awaitStart()
	for ; ; bought++ {
		if *unlocked {
			err = buyOne(s)
		} else {
			err = mu.Do(ctx, func(context.Context, *dsync.Lease) error { return buyOne(s) })
		}
		if errors.Is(err, errSoldOut) {
			return bought, nil
		}
		if err != nil {
			return bought, err
		}
	}
}

// buyOne is the read-modify-write that the lock protects.
func buyOne(s shelf) error {
	left, err := s.read()
	if err != nil {
		return err
	}
	if left == 0 {
		return errSoldOut
	}
	time.Sleep(*payment)
	return s.write(left - 1)
}
