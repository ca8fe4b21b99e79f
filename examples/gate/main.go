// Gate is an HTTP service that guards a slow upstream for each tenant, however
// many copies of it run. Start two, and call them in turn:
//
//	go run ./examples/gate -addr 127.0.0.1:8081 &
//	go run ./examples/gate -addr 127.0.0.1:8082 &
//	curl -i 127.0.0.1:8081/acme 127.0.0.1:8082/acme 127.0.0.1:8081/acme 127.0.0.1:8082/other
//
// A tenant past its share gets status 429 and a Retry-After header.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"math"
	"net"
	"net/http"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/dsync-go/dsync"
	_ "github.com/dsync-go/dsync/backend/all"
	"github.com/dsync-go/dsync/examples/internal/local"
)

var (
	store    = flag.String("store", local.Store(), "`URL` of the lock store")
	addr     = flag.String("addr", "127.0.0.1:8080", "address to listen on")
	inFlight = flag.Int64("in-flight", 5, "calls that a tenant may have under way")
	rate     = flag.Int("rate", 6, "calls that a tenant may make in a minute")
	burst    = flag.Int("burst", 2, "calls that a tenant may make in a row")
	upstream = flag.Duration("upstream", 200*time.Millisecond, "how long the upstream takes")
)

func main() {
	log.SetFlags(0)
	flag.Parse()
	if err := serve(); err != nil {
		log.Fatal(err)
	}
}

func serve() error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	client, err := dsync.Open(ctx, *store)
	if err != nil {
		return err
	}
	defer client.Close()
	listener, err := net.Listen("tcp", *addr)
	if err != nil {
		return err
	}
	fmt.Println("listening on", listener.Addr())

	http.HandleFunc("/{tenant}", func(w http.ResponseWriter, r *http.Request) { handle(client, w, r) })
	server := http.Server{ReadHeaderTimeout: 5 * time.Second}
	failed := make(chan error, 1)
	go func() { failed <- server.Serve(listener) }()
	select {
	case err := <-failed:
		return err
	case <-ctx.Done():
		return server.Shutdown(context.Background())
	}
}

func handle(client *dsync.Client, w http.ResponseWriter, r *http.Request) {
	gate := dsync.NewGate(client, "upstream/"+r.PathValue("tenant"), *inFlight,
		dsync.Rate{N: *rate, Per: time.Minute, Burst: *burst},
		dsync.WithMaxWait(0), dsync.WithLabel("upstream"))
	err := gate.Do(r.Context(), callUpstream)

	switch {
	case err == nil:
		fmt.Fprintln(w, "done")
	case errors.Is(err, dsync.ErrBusy):
		wait := *upstream // until a permit is free
		if limited, ok := errors.AsType[*dsync.RateError](err); ok {
			wait = limited.RetryAfter
		}
		w.Header().Set("Retry-After", fmt.Sprint(math.Ceil(wait.Seconds())))
		http.Error(w, "too many requests", http.StatusTooManyRequests)
	case errors.Is(err, dsync.ErrInvalid):
		http.Error(w, err.Error(), http.StatusBadRequest)
	default:
		log.Print(err)
		http.Error(w, "try again later", http.StatusServiceUnavailable)
	}
}

func callUpstream(ctx context.Context, _ *dsync.Lease) error {
	select {
	case <-time.After(*upstream):
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}
