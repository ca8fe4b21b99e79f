//go:build unix

package torture

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strconv"
	"sync"
	"testing"

	"github.com/dsync-go/dsync/fence"
	"github.com/dsync-go/dsync/fence/httpfence"
)

// A set is a resource that is changed by reading it whole and writing it back.
// To keep requests small, a version is named by the element last added, and is
// that element and the version that its writer read.
type set struct {
	url     string
	readers chan int // takes the worker that reads, if anyone is listening

	mu      sync.Mutex // guards the rest
	head    string
	parents map[string]string
}

func startSet(t *testing.T, fenced bool) *set {
	s := &set{readers: make(chan int), parents: make(map[string]string)}
	var handler http.Handler = s
	if fenced {
		handler = httpfence.NewGuard(new(fence.Memory), func(*http.Request) string { return "set" }).Wrap(s)
	}
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	s.url = server.URL
	return s
}

func (s *set) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if element := r.FormValue("add"); element != "" {
		s.head, s.parents[element] = element, r.FormValue("to")
		return
	}
	worker, _ := strconv.Atoi(r.FormValue("worker"))
	select {
	case s.readers <- worker:
	default:
	}
	fmt.Fprint(w, s.head)
}

func (s *set) elements() map[string]bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	all := make(map[string]bool)
	for element := s.head; element != "" && !all[element]; element = s.parents[element] {
		all[element] = true
	}
	return all
}
