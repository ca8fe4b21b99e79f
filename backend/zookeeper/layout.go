package zookeeper

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/dsync-go/dsync/backend"
	"github.com/dsync-go/dsync/internal/backendkit"
)

// queuePath returns the path of key's queue, and whether the key is pinned. A
// pinned node belongs to someone else, so it is never written to or deleted.
func (s *session) queuePath(key string) (path string, pinned bool) {
	if path, ok := s.config.Paths[key]; ok {
		return path, true
	}
	return s.root + "/" + backendkit.Escape(key), false
}

// stem returns the start of the name of a claim's node.
func (s *session) stem(id uint64) string {
	return fmt.Sprintf("dsync-%x-%x-", uint64(s.conn.SessionID()), id)
}

// nodeName returns the name of c's node, without the counter that the server
// appends. The name holds the weight and the limit, so that one listing decides
// a grant. It ends in "lock-" because zk.Lock and Curator sort by what follows
// that.
func (s *session) nodeName(c backend.Claim) string {
	return fmt.Sprintf("%s%d-%d-lock-", s.stem(c.ID), c.Weight, c.Limit)
}

// A child is what its name tells of a node in a queue.
type child struct {
	name          string
	order         int64 // the counter, or first or overflowed
	weight, limit int64
}

const (
	// first is the order of a foreign node with no usable counter. Its maker
	// may think that it holds the lock, so nothing is granted past it.
	first = -1

	// overflowed is the order of a claim made after the parent's 32-bit counter
	// ran out. From then on the server repeats this value or gives negative
	// ones, so such a claim has no order and is never granted.
	overflowed = math.MaxInt32
)

func parseChild(name string) child {
	c := child{name: name, order: first, weight: 1, limit: 1}
	counter := name[max(0, len(name)-10):]
	if i := strings.LastIndex(name, "lock-"); i >= 0 {
		counter = name[i+len("lock-"):]
	} else if i := strings.LastIndex(name, "__"); i >= 0 { // kazoo, and Curator's read-write lock
		counter = name[i+len("__"):]
	}
	if n, err := strconv.ParseUint(counter, 10, 31); err == nil {
		c.order = int64(n)
	}

	if parts := strings.SplitN(name, "-", 7); len(parts) == 7 && parts[0] == "dsync" && parts[5] == "lock" {
		weight, _ := strconv.ParseInt(parts[3], 10, 64)
		limit, _ := strconv.ParseInt(parts[4], 10, 64)
		if 1 <= weight && weight <= limit {
			c.weight, c.limit = weight, limit
			if c.order == first {
				c.order = overflowed
			}
		}
	}
	return c
}

// inOrder returns the queue that the names of a node's children make.
func inOrder(names []string) []child {
	queue := make([]child, len(names))
	for i, name := range names {
		queue[i] = parseChild(name)
	}
	slices.SortFunc(queue, compareChildren)
	return queue
}

func compareChildren(a, b child) int {
	if a.order != b.order {
		return cmp.Compare(a.order, b.order)
	}
	return strings.Compare(a.name, b.name)
}

// checkPath applies the server's rules, which are stricter than the client's.
func checkPath(path string) error {
	rest, absolute := strings.CutPrefix(path, "/")
	segments := strings.Split(rest, "/")
	switch {
	case !absolute || slices.ContainsFunc(segments, func(s string) bool { return s == "" || s == "." || s == ".." }):
		return fmt.Errorf("the path %q must start with a slash, and have no empty, . or .. segment", path)
	case strings.ContainsFunc(path, func(r rune) bool { return unicode.IsControl(r) || 0xd800 <= r && r <= 0xf8ff || r >= 0xfff0 }):
		return fmt.Errorf("the path %q has a character that ZooKeeper refuses", path)
	case segments[0] == "zookeeper":
		return fmt.Errorf("the path %q is reserved by ZooKeeper", path)
	}
	return nil
}
