package backend

import (
	"context"
	"maps"
	"slices"
	"sync"
)

// An Opener makes a Backend from a URL, which it gets with its scheme in lower
// case and no space around it. It reports a fault in the URL with [ErrBadURL],
// and none of its errors shows a password.
type Opener func(ctx context.Context, url string) (Backend, error)

var registry struct {
	sync.Mutex // guards openers
	openers    map[string]Opener
}

// Register makes dsync.Open use open for URLs with the given lower-case
// scheme. A backend calls it from init. It panics if the scheme is taken.
func Register(scheme string, open Opener) {
	registry.Lock()
	defer registry.Unlock()
	if registry.openers[scheme] != nil {
		panic("dsync: URL scheme " + scheme + " is registered twice")
	}
	if registry.openers == nil {
		registry.openers = make(map[string]Opener)
	}
	registry.openers[scheme] = open
}

// Lookup returns the Opener registered for scheme, or nil.
func Lookup(scheme string) Opener {
	registry.Lock()
	defer registry.Unlock()
	return registry.openers[scheme]
}

// Schemes returns the registered schemes, sorted.
func Schemes() []string {
	registry.Lock()
	defer registry.Unlock()
	return slices.Sorted(maps.Keys(registry.openers))
}
