package httpfence_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"

	"github.com/dsync-go/dsync"
	"github.com/dsync-go/dsync/fence"
	"github.com/dsync-go/dsync/fence/httpfence"
)

// The guard refuses a request with an old token, and one with no token.
func ExampleGuard() {
	guard := httpfence.NewGuard(new(fence.Memory), func(r *http.Request) string { return r.URL.Path })
	printer := guard.Wrap(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "printed") }))

	for _, header := range []http.Header{{"Fencing-Token": {"512"}}, {"Fencing-Token": {"256"}}, {}} {
		w, r := httptest.NewRecorder(), httptest.NewRequest("POST", "/jobs", nil)
		r.Header = header
		printer.ServeHTTP(w, r)
		fmt.Println(w.Code, http.StatusText(w.Code))
	}
	// Output:
	// 200 OK
	// 412 Precondition Failed
	// 428 Precondition Required
}

// The holder of 256 was paused, and its request comes late.
func ExampleTransport() {
	guard := httpfence.NewGuard(new(fence.Memory), func(r *http.Request) string { return r.URL.Path })
	printer := httptest.NewServer(guard.Wrap(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {})))
	defer printer.Close()

	client := &http.Client{Transport: &httpfence.Transport{Base: printer.Client().Transport}}
	for _, token := range []dsync.Token{512, 256} { // each comes from Lease.Token
		req, err := http.NewRequestWithContext(httpfence.WithToken(context.Background(), token), "POST", printer.URL+"/jobs", nil)
		if err != nil {
			panic(err)
		}
		resp, err := client.Do(req)
		if err == nil {
			resp.Body.Close()
		}
		fmt.Println(token, "accepted:", err == nil, "stale:", errors.Is(err, dsync.ErrStaleToken))
	}
	// Output:
	// 512 accepted: true stale: false
	// 256 accepted: false stale: true
}
