package dsynchttp_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"
	"time"

	"github.com/dsync-go/dsync"
	_ "github.com/dsync-go/dsync/backend/memory"
	"github.com/dsync-go/dsync/dsynchttp"
)

func ExampleLimit() {
	client, err := dsync.Open(context.Background(), "mem://example")
	if err != nil {
		log.Fatal(err)
	}
	defer client.Close()

	search := http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "results") })
	mux := http.NewServeMux()
	mux.Handle("/{tenant}/search", dsynchttp.Limit(search, func(r *http.Request) *dsync.Limiter {
		return dsync.NewLimiter(client, "search/"+r.PathValue("tenant"), dsync.Rate{N: 10, Per: time.Hour, Burst: 2})
	}))

	for _, tenant := range []string{"acme", "acme", "acme", "globex"} {
		w := httptest.NewRecorder()
		mux.ServeHTTP(w, httptest.NewRequest("GET", "/"+tenant+"/search", nil))
		fmt.Println(tenant, w.Code, w.Header().Get("RateLimit-Policy"))
	}
	// Output:
	// acme 200 "default";q=10;w=3600
	// acme 200 "default";q=10;w=3600
	// acme 429 "default";q=10;w=3600
	// globex 200 "default";q=10;w=3600
}

func ExampleGate() {
	client, err := dsync.Open(context.Background(), "mem://example")
	if err != nil {
		log.Fatal(err)
	}
	defer client.Close()

	started, finish := make(chan struct{}), make(chan struct{})
	export := http.HandlerFunc(func(http.ResponseWriter, *http.Request) {
		close(started)
		<-finish
	})
	// One export runs at a time in the whole fleet, and nobody waits for it.
	gate := dsync.NewGate(client, "export", 1, dsync.Rate{N: 60, Per: time.Minute, Burst: 10}, dsync.WithMaxWait(0))
	handler := dsynchttp.Gate(export, func(*http.Request) *dsync.Gate { return gate })

	codes := make(chan int)
	call := func() {
		w := httptest.NewRecorder()
		handler.ServeHTTP(w, httptest.NewRequest("POST", "/export", nil))
		codes <- w.Code
	}
	go call()
	<-started
	go call()
	fmt.Println("second:", <-codes)
	close(finish)
	fmt.Println("first:", <-codes)
	// Output:
	// second: 429
	// first: 200
}

func ExampleTransport() {
	client, err := dsync.Open(context.Background(), "mem://example")
	if err != nil {
		log.Fatal(err)
	}
	defer client.Close()

	provider := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Retry-After", "60")
		w.WriteHeader(http.StatusTooManyRequests)
	}))
	defer provider.Close()

	gate := dsync.NewGate(client, "provider", 20, dsync.Rate{N: 600, Per: time.Minute, Burst: 20}, dsync.WithMaxWait(5*time.Second))
	api := &http.Client{Transport: dsynchttp.Transport(nil, func(*http.Request) *dsync.Gate { return gate })}

	for range 2 {
		resp, err := api.Get(provider.URL)
		switch {
		case err == nil:
			resp.Body.Close()
			fmt.Println("the provider says", resp.Status)
		case errors.Is(err, dsync.ErrBusy):
			fmt.Println("not sent: the fleet is paused")
		default:
			fmt.Println(err)
		}
	}
	// Output:
	// the provider says 429 Too Many Requests
	// not sent: the fleet is paused
}

func ExampleDebug() {
	client, err := dsync.Open(context.Background(), "mem://example")
	if err != nil {
		log.Fatal(err)
	}
	defer client.Close()

	admin := http.NewServeMux() // for a port that only operators can reach
	admin.Handle("/debug/dsync", dsynchttp.Debug(client))

	mu := dsync.NewMutex(client, "stock/42", dsync.WithLabel("stock"))
	mu.Lock()
	defer mu.Unlock()

	w := httptest.NewRecorder()
	admin.ServeHTTP(w, httptest.NewRequest("GET", "/debug/dsync?format=json", nil))
	var snapshot struct{ Held []struct{ Key, Label string } }
	err = json.NewDecoder(w.Body).Decode(&snapshot)
	fmt.Println(snapshot.Held, err)
	// Output: [{stock/42 stock}] <nil>
}
