// Package tree holds what etcd and ZooKeeper have in common: a queue is a path,
// each claim is a node below it, and waiters work out the grant rule from what
// they read.
package tree

import (
	"net/url"
	"strings"
)

// Cells is the segment, beside the queues, that a namespace's cells are below. No
// key escapes to it.
const Cells = "#cells"

// Escape makes a key into one segment of a path, by percent-encoding all but
// letters, digits and - _ . ~ $ & + = : @, and the dots of "." and "..".
func Escape(key string) string {
	if key == "." || key == ".." {
		return strings.Repeat("%2E", len(key))
	}
	return url.PathEscape(key)
}

// Unescape returns the key that Escape makes into segment, if there is one.
func Unescape(segment string) (key string, ok bool) {
	key, err := url.PathUnescape(segment)
	return key, err == nil && key != "" && Escape(key) == segment
}
