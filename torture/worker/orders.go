//go:build unix

// Package worker is a client process of the torture test. It is compiled against
// both the release and the present code, so it may use only the released API.
//
// A worker finds its [Orders] in its environment. It then takes commands on its
// input, a line each, and reports each [Hold] on its output, encoded by gob.
package worker

import (
	"encoding/json"
	"fmt"
	"os"
	"time"
)

// TTL is that of every worker's session.
const TTL = 4 * time.Second

// Env names the variable that holds the Orders, in JSON.
const Env = "DSYNC_TORTURE_ORDERS"

// Orders say what a worker is to do.
type Orders struct {
	Worker    int
	Process   uint32 // different for each process of a run
	Seed      uint64
	URL, Set  string
	Namespace string
	Think     time.Duration // the longest pause between one goroutine's operations
	Load      Load
	LocksOnly bool // the store has no semaphores, rates, marks or shards
	Plain     bool // run no gate, Once, job or shards; LocksOnly needs this too
	Broken    bool // the backend is to grant without waiting
}

// A Load is the numbers of goroutines that run tight loops, beside the gentle workloads.
type Load struct {
	Hot   int // on the hot keys, all the time
	Flood int // on a thousand other keys, after the command "flood"
}

// Heavy reports whether there are any.
func (l Load) Heavy() bool { return l != Load{} }

// ReadOrders reports whether this process is a worker.
func ReadOrders() (o Orders, ok bool) {
	err := json.Unmarshal([]byte(os.Getenv(Env)), &o)
	return o, err == nil
}

// LockKeys returns the keys that each get a gentle loop. The name of a key says
// which primitive is used on it.
func (o Orders) LockKeys() []string {
	keys := []string{"mutex", "rw", "election", "set", fmt.Sprint("own/", o.Worker)}
	if !o.LocksOnly {
		keys = append(keys, "semaphore")
	}
	return keys
}

// HotMark is in the name of each hot key.
const HotMark = "/hot"

// HotKeys returns the keys among which the tight loops choose.
func (o Orders) HotKeys() (keys []string) {
	if !o.Load.Heavy() {
		return nil
	}
	kinds := []string{"mutex", "rw", "mutex", "semaphore"}
	if o.LocksOnly {
		kinds = kinds[:3]
	}
	for i := range 96 {
		keys = append(keys, fmt.Sprint(kinds[i%len(kinds)], HotMark, i))
	}
	return keys
}
