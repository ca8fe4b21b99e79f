//go:build unix

package torture

import (
	"bufio"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"log"
	"math/rand/v2"
	"net"
	neturl "net/url"
	"os"
	"regexp"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/rueidis"
	"go.uber.org/zap"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/dsync-go/dsync"
	"github.com/dsync-go/dsync/backend"
	_ "github.com/dsync-go/dsync/backend/all"
	"github.com/dsync-go/dsync/backend/kubernetes"
	"github.com/dsync-go/dsync/backend/redis"
	"github.com/dsync-go/dsync/internal/backendkit"
	"github.com/dsync-go/dsync/internal/faultproxy"
	"github.com/dsync-go/dsync/internal/rueidisconn"
	"github.com/dsync-go/dsync/internal/testserver/testkubernetes"
)

// A Job is what a worker process is told, in JSON in jobEnv. It then takes
// commands on its input, a line each, and reports Holds on its output.
type Job struct {
	Worker    int
	Seed      uint64
	URL, Set  string
	Uncounted bool
	Broken    bool // its backend grants without waiting
}

const jobEnv = "DSYNC_TORTURE_JOB"

func (j Job) keys() []string {
	keys := []string{"mutex", "rw", "election", "set", "semaphore"}
	if j.Uncounted {
		keys = keys[:4]
	}
	return append(keys, fmt.Sprint("own/", j.Worker))
}

type worker struct {
	Job
	client *dsync.Client
	holds  atomic.Int64

	mu  sync.Mutex // guards out
	out *json.Encoder
}

func work(job Job) error {
	link := faultproxy.New()
	b, err := connect(job.URL, link)
	for start := time.Now(); err != nil && time.Since(start) < time.Minute; b, err = connect(job.URL, link) {
		time.Sleep(100 * time.Millisecond)
	}
	if err != nil {
		return err
	}
	if job.Broken {
		b = brokenBackend{b}
	}
	w := &worker{Job: job, out: json.NewEncoder(os.Stdout)}
	if w.client, err = dsync.NewClient(b, dsync.WithTTL(ttl), dsync.WithLogger(zap.NewNop()), dsync.WithOwner(fmt.Sprint(job.Worker))); err != nil {
		return err
	}
	stop := w.start()
	commands := map[string]func(){
		"drop": link.Drop, "cut": link.Cut, "lose replies": link.LoseReplies,
		"delay":  func() { link.Delay(ttl / 25) },
		"detain": link.Detain,
		"heal":   func() { link.Heal(); time.AfterFunc(ttl/20, link.Deliver) },
		"rest":   func() { stop() },
		"work":   func() { stop = w.start() },
	}
	for lines := bufio.NewScanner(os.Stdin); lines.Scan(); {
		commands[lines.Text()]()
	}
	return nil
}

// connect returns a backend whose traffic all goes through link.
func connect(url string, link *faultproxy.Link) (backend.Backend, error) {
	scheme, _, _ := strings.Cut(url, ":")
	if scheme == "kubernetes" {
		return connectToKubernetes(url, link)
	}
	if scheme != "redis" {
		return backend.Lookup(scheme)(context.Background(), regexp.MustCompile(`127\.0\.0\.1:\d+`).ReplaceAllStringFunc(url, link.Route))
	}
	// Its client discovers addresses.
	u, err := backendkit.ParseURL(url, "6379")
	if err != nil {
		return nil, err
	}
	opt, err := rueidisconn.Options(u, u.Host, "addr", "master_set")
	if err != nil {
		return nil, err
	}
	opt.DialCtxFn = func(ctx context.Context, addr string, _ *net.Dialer, _ *tls.Config) (net.Conn, error) {
		return link.Dial(ctx, "tcp", addr)
	}
	client, err := rueidis.NewClient(opt)
	if err != nil {
		return nil, err
	}
	return redis.New(client), nil
}

// connectToKubernetes takes the server's address from the kubeconfig that the URL names.
func connectToKubernetes(url string, link *faultproxy.Link) (backend.Backend, error) {
	u, err := neturl.Parse(url)
	if err != nil {
		return nil, err
	}
	config, err := clientcmd.BuildConfigFromFlags("", u.Query().Get("kubeconfig"))
	if err != nil {
		return nil, err
	}
	config.Dial = link.Dial
	return kubernetes.New(config, testkubernetes.Namespace), nil
}

// start runs the workloads until stop is called. Contended keys get two
// goroutines, for the local queue's sake.
func (w *worker) start() (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	for _, key := range append(w.keys(), "mutex", "rw") {
		r := rand.New(rand.NewPCG(w.Seed, uint64(w.holds.Add(1))))
		running.Go(func() {
			for ctx.Err() == nil {
				w.turn(ctx, key, r)
				time.Sleep(time.Duration(r.Int64N(int64(*think))))
			}
		})
	}
	return func() {
		cancel()
		running.Wait()
	}
}

func (w *worker) turn(ctx context.Context, key string, r *rand.Rand) {
	h := Hold{ID: fmt.Sprint(os.Getpid(), ".", w.holds.Add(1)), Worker: w.Worker, Key: key, Weight: 1, Limit: 1}
	l, err := w.acquire(ctx, &h, r)
	if err != nil {
		if !errors.Is(err, dsync.ErrBusy) && !errors.Is(err, dsync.ErrUnavailable) && !errors.Is(err, context.Canceled) && !errors.Is(err, context.DeadlineExceeded) {
			log.Fatalf("worker %d: %v", w.Worker, err)
		}
		return
	}
	defer l.Release() //nolint:errcheck // the checks see what comes of it
	h.Granted, h.Token = now(), l.Token()
	defer w.report(&h)
	confirm := func() bool {
		t := now()
		held := l.Err() == nil
		if held {
			h.Confirmed = t
		}
		return held
	}
	confirm()
	w.report(&h)
	if key == "set" {
		h.Added = w.add(h)
		confirm()
		return
	}

	// Only a lease that outlasts a fault can show whether its holder is told first.
	hold := time.Duration(r.Int64N(int64(10 * time.Millisecond)))
	if key == "election" && r.IntN(3) == 0 || r.IntN(400) == 0 {
		hold = time.Duration(r.Int64N(int64(ttl * 3 / 2)))
	}
	for reported := h.Granted; confirm() && h.Confirmed < h.Granted+hold && ctx.Err() == nil; time.Sleep(min(hold, 10*time.Millisecond)) {
		if h.Confirmed > reported+100*time.Millisecond {
			reported = h.Confirmed
			w.report(&h)
		}
	}
}

func (w *worker) acquire(ctx context.Context, h *Hold, r *rand.Rand) (*dsync.Lease, error) {
	if r.IntN(8) == 0 { // giving up races with everything else
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, time.Duration(r.Int64N(int64(20*time.Millisecond))))
		defer cancel()
	}
	try, rw := r.IntN(8) == 0, dsync.NewRWMutex(w.client, h.Key)
	switch {
	case h.Key == "election":
		return dsync.NewElection(w.client, h.Key).Campaign(ctx, h.ID)
	case h.Key == "semaphore":
		h.Weight, h.Limit = 1+r.Int64N(2), 3+int64(w.Worker%2)
		if try {
			return dsync.NewSemaphore(w.client, h.Key, h.Limit).TryAcquire(ctx, h.Weight)
		}
		return dsync.NewSemaphore(w.client, h.Key, h.Limit).Acquire(ctx, h.Weight)
	case h.Key == "rw" && r.IntN(3) > 0:
		if h.Limit = dsync.Unlimited; try {
			return rw.TryAcquireRead(ctx)
		}
		return rw.AcquireRead(ctx)
	case try:
		return dsync.NewMutex(w.client, h.Key).TryAcquire(ctx)
	}
	return dsync.NewMutex(w.client, h.Key).Acquire(ctx)
}

// add never looks at its lease, so only the fence protects it.
func (w *worker) add(h Hold) bool {
	version, err := callSet(fmt.Sprint(w.Set, "?worker=", w.Worker), h.Token)
	if err == nil {
		time.Sleep(30 * time.Millisecond)
		_, err = callSet(w.Set+"?add="+h.ID+"&to="+version, h.Token)
	}
	return err == nil
}

func (w *worker) report(h *Hold) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if err := w.out.Encode(h); err != nil {
		log.Panic(err)
	}
}

type brokenBackend struct{ backend.Backend }

func (b brokenBackend) Open(ctx context.Context, cfg backend.Config) (backend.Session, error) {
	s, err := b.Backend.Open(ctx, cfg)
	return brokenSession{s}, err
}

type brokenSession struct{ backend.Session }

func (brokenSession) Wait(_ context.Context, c backend.Claim) (int64, error) { return c.Seq, nil }
