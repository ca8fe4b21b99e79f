//go:build unix

package torture

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"
)

var columns = [...]string{"Leases", "Grants by the store", "Fenced writes", "Faults", "Exempt overlaps", "Exempt tokens", "Exempt runs", "Violations"}

type counts [len(columns)]int

// A table has the results of the runs, in Markdown, for docs/torture.md.
type table struct {
	mu    sync.Mutex // guards the rest
	rows  []string
	total counts
}

// add returns the new row.
func (t *table) add(name string, r *run, v verdict) string {
	h := r.history
	c := counts{len(h.Holds), h.countGrants(), len(r.set.elements()), len(h.Faults), v.excused, v.reordered, v.repeated, len(v.violations)}
	t.mu.Lock()
	defer t.mu.Unlock()
	for i, n := range c {
		t.total[i] += n
	}
	t.rows = append(t.rows, c.row(name))
	return c.row(name)
}

func (t *table) String() string {
	t.mu.Lock()
	defer t.mu.Unlock()
	head := []string{"| Deployment | " + strings.Join(columns[:], " | ") + " |", "|---|" + strings.Repeat("--:|", len(columns))}
	return strings.Join(slices.Concat(head, slices.Sorted(slices.Values(t.rows)), []string{t.total.row("Total")}), "\n") + "\n"
}

func (c counts) row(name string) string {
	row := "| " + name + " |"
	for _, n := range c {
		digits := strconv.Itoa(n)
		for i := len(digits) - 3; i > 0; i -= 3 {
			digits = digits[:i] + "," + digits[i:]
		}
		row += fmt.Sprintf(" %s |", digits)
	}
	return row
}
