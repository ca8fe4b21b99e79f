package dsynchttp_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"time"

	"github.com/dsync-go/dsync"
	"github.com/dsync-go/dsync/backend/memory"
	"github.com/dsync-go/dsync/dsynchttp"
)

// With WithFailOpen, the handler still serves requests when the limit cannot be checked.
func ExampleOption() {
	client, err := dsync.NewClient(memory.New())
	if err != nil {
		panic(err)
	}
	limiter := dsync.NewLimiter(client, "search", dsync.Rate{N: 10, Per: time.Second, Burst: 10})
	client.Close() // the limiter now fails, as it does in an outage

	search := http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "results") })
	handler := dsynchttp.Limit(search, func(*http.Request) *dsync.Limiter { return limiter },
		dsynchttp.WithFailOpen(),
		dsynchttp.WithOnError(func(r *http.Request, _ error) { fmt.Println("no limit for", r.URL.Path) }),
	)
	w := httptest.NewRecorder()
	handler.ServeHTTP(w, httptest.NewRequest("GET", "/search", nil))
	fmt.Println(w.Code)
	// Output:
	// no limit for /search
	// 200
}
