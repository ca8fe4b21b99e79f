//go:build unix

package worker

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"log"
	"math/rand/v2"
	"os"
	"regexp"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"github.com/dsync-go/dsync"
	"github.com/dsync-go/dsync/backend"
	_ "github.com/dsync-go/dsync/backend/all" // for Open
	"github.com/dsync-go/dsync/internal/faultproxy"
)

// A Worker is one client and its workloads.
type Worker struct {
	Orders
	Client *dsync.Client
	*reporter
	link         *faultproxy.Link
	holds, loops atomic.Uint64 // how many there have been
}

// A Turn is one step of a workload. A goroutine repeats it until ctx ends.
type Turn func(ctx context.Context, w *Worker, r *rand.Rand)

// A Connector returns a backend whose traffic all goes through link.
type Connector func(o Orders, link *faultproxy.Link) (backend.Backend, error)

var loopback = regexp.MustCompile(`127\.0\.0\.1:\d+`)

// Open is the Connector for a store whose URL has all its addresses.
func Open(o Orders, link *faultproxy.Link) (backend.Backend, error) {
	scheme, _, _ := strings.Cut(o.URL, ":")
	return backend.Lookup(scheme)(context.Background(), loopback.ReplaceAllStringFunc(o.URL, link.Route))
}

// Work runs this package's workloads and the extra ones, until the input ends.
func Work(o Orders, connect Connector, extra ...Turn) error {
	w := &Worker{Orders: o, reporter: startReporter(os.Stdout), link: faultproxy.New()}
	b, err := connect(o, w.link)
	for start := time.Now(); err != nil && time.Since(start) < time.Minute; b, err = connect(o, w.link) {
		time.Sleep(100 * time.Millisecond)
	}
	if err != nil {
		return err
	}
	options := []dsync.ClientOption{dsync.WithTTL(TTL), dsync.WithLogger(zap.NewNop()), dsync.WithOwner(fmt.Sprint(o.Worker))}
	if o.Namespace != "" {
		options = append(options, dsync.WithNamespace(o.Namespace))
	}
	if w.Client, err = dsync.NewClient(b, options...); err != nil {
		return err
	}
	w.obey(append(w.workloads(), extra...))
	return nil
}

// workloads gives contended keys two goroutines, for the local queue's sake.
func (w *Worker) workloads() (turns []Turn) {
	for _, key := range append(w.LockKeys(), "mutex", "rw") {
		turns = append(turns, gently(key))
	}
	if !w.Plain {
		turns = append(turns, passGate, runOnce)
	}
	return append(turns, slices.Repeat([]Turn{tightly(w.HotKeys())}, w.Load.Hot)...)
}

func (w *Worker) obey(workloads []Turn) {
	rest := w.start(workloads...)
	var troubles []func() // each stops a jitter or a flood
	commands := map[string]func(){
		"drop": w.link.Drop, "cut": w.link.Cut, "lose replies": w.link.LoseReplies, "detain": w.link.Detain,
		"delay":  func() { w.link.Delay(TTL / 25) },
		"jitter": func() { troubles = append(troubles, w.start(jitter)) },
		"flood":  func() { troubles = append(troubles, w.start(slices.Repeat([]Turn{flood}, w.Load.Flood)...)) },
		"heal": func() {
			for _, stop := range troubles {
				stop()
			}
			troubles = nil
			w.link.Heal()
			time.AfterFunc(TTL/20, w.link.Deliver)
		},
		"rest": func() { rest() },
		"work": func() { rest = w.start(workloads...) },
	}
	for lines := bufio.NewScanner(os.Stdin); lines.Scan(); {
		commands[lines.Text()]()
	}
}

// start repeats each turn on a goroutine of its own, until stop is called.
func (w *Worker) start(turns ...Turn) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	for _, turn := range turns {
		r := rand.New(rand.NewPCG(w.Seed, w.loops.Add(1)))
		running.Go(func() {
			for ctx.Err() == nil {
				turn(ctx, w, r)
			}
		})
	}
	return func() {
		cancel()
		running.Wait()
	}
}

// jitter changes the link's delay, so that a round trip takes from no time to half a TTL.
func jitter(_ context.Context, w *Worker, r *rand.Rand) {
	w.link.Delay(UpTo(r, TTL/4))
	time.Sleep(UpTo(r, TTL/20))
}

// UpTo returns a random time shorter than d.
func UpTo(r *rand.Rand, d time.Duration) time.Duration {
	return time.Duration(r.Int64N(max(1, int64(d))))
}

// Expect ends the process, which fails the test, unless err is nil, one that any
// call may return during a fault, or one of also.
func (w *Worker) Expect(err error, also ...error) {
	is := func(target error) bool { return errors.Is(err, target) }
	usual := []error{nil, dsync.ErrBusy, dsync.ErrUnavailable, context.Canceled, context.DeadlineExceeded}
	if !slices.ContainsFunc(usual, is) && !slices.ContainsFunc(also, is) {
		log.Fatalf("worker %d: %v", w.Worker, err)
	}
}
