package sim

import (
	"fmt"
	"path"
	"slices"
	"strings"
	"time"
)

const historyLines = 80

// An event is one line of history. It is formatted only if it is printed.
type event struct {
	at     time.Duration
	client *client
	key    string // empty if it concerns the whole client
	format string
	args   []any
}

func (c *client) note(key, format string, args ...any) {
	c.w.locked(func() { c.w.events = append(c.w.events, event{c.w.now(), c, key, format, args}) })
}

// shortKey leaves out the start of a key that dsync has derived, which ends with a hash.
func shortKey(key string) string {
	if strings.HasPrefix(key, "dsync.") {
		return path.Base(key)
	}
	return key
}

// history formats the last n events that keep accepts.
func (w *world) history(keep func(event) bool, n int) string {
	var lines []string
	for _, e := range slices.Backward(w.events) {
		if len(lines) < n && keep(e) {
			lines = append(lines, fmt.Sprintf("%12.6fs  %-4s %-12.24q %s", e.at.Seconds(), e.client, shortKey(e.key), fmt.Sprintf(e.format, e.args...)))
		}
	}
	slices.Reverse(lines)
	return strings.Join(lines, "\n")
}

// report describes the first violation of each promise, and what led to the
// earliest one.
func (w *world) report() string {
	slices.SortStableFunc(w.violations, func(a, b violation) int { return int(a.at - b.at) })
	var b strings.Builder
	for _, p := range w.broken() {
		i := slices.IndexFunc(w.violations, func(v violation) bool { return v.promise == p })
		fmt.Fprintf(&b, "seed %d: %s\n", w.seed, w.violations[i])
	}
	first := w.violations[0]
	fmt.Fprintf(&b, "%s\n%s\n", replayCommand(w.seed), w.plan)
	if first.client != nil {
		fmt.Fprintln(&b, first.client.describe())
	}
	lines := historyLines
	if *oneSeed != 0 {
		lines = len(w.events)
	}
	return b.String() + w.history(func(e event) bool {
		onKey, ofClient := first.key == "" || e.key == first.key, first.client == nil || e.client == first.client
		return e.at <= first.at && (first.key != "" && onKey || ofClient && (onKey || e.key == ""))
	}, lines)
}
