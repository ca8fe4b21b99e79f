package zookeeper

import (
	"slices"

	"github.com/dsync-go/dsync/backend"
	"github.com/dsync-go/dsync/internal/backendkit"
)

// A listing is one read of the names in a queue. Many claims may share it, so it
// works out once what they all need, and never changes.
type listing struct {
	children []child
	entries  []backend.Entry // in step with children; only weights and limits
	granted  int             // how many are
	load     load            // of all the children
}

func newListing(names []string) listing {
	l := listing{children: inOrder(names), entries: make([]backend.Entry, len(names)), load: load{limit: backend.Unlimited}}
	for i, c := range l.children {
		l.entries[i] = backend.Entry{Weight: c.weight, Limit: c.limit}
		l.load = l.load.plus(c)
	}
	l.granted = backend.Granted(l.entries)
	return l
}

// locate returns the place of the child with the given name, without its sequence
// number. dir is the queue's path, with a final slash.
func (l listing) locate(dir, name string) (_ backendkit.Place, found bool) {
	i, found := slices.BinarySearchFunc(l.children, parseChild(name), compareChildren)
	if !found || i < l.granted {
		return backendkit.Place{Granted: found}, found
	}
	return backendkit.Locate(l.entries, i, func(j int) string { return dir + l.children[j].name }), true
}
