package main

import (
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
)

func (r result) sorted(figure func(sample) float64) []float64 {
	values := make([]float64, len(r.samples))
	for i, s := range r.samples {
		values[i] = figure(s)
	}
	slices.Sort(values)
	return values
}

func (r result) median(figure func(sample) float64) float64 {
	values := r.sorted(figure)
	return (values[(len(values)-1)/2] + values[len(values)/2]) / 2
}

func rate(s sample) float64 { return s.rate }

// compare returns dsync's result and that of the peer that its goal is about.
func (c cell) compare() (own, rival result, ok bool) {
	named := c.store.goals[c.workload.name].peer
	for _, r := range c.results {
		switch {
		case r.role == subject:
			own = r
		case r.role == peer && (named == r.name || named == "" && (rival.samples == nil || r.median(rate) > rival.median(rate))):
			rival = r
		}
	}
	return own, rival, own.samples != nil && rival.samples != nil
}

func summary(cells []cell) string {
	text := "| Store | Workload | dsync, per second | Peer | Peer, per second | Ratio | Goal | |\n|---|---|--:|---|--:|--:|--:|---|\n"
	for _, c := range cells {
		if own, rival, ok := c.compare(); ok {
			ratio, goal := own.median(rate)/rival.median(rate), c.store.goals[c.workload.name].ratio
			text += fmt.Sprintf("| %s | %s | %.0f | %s | %.0f | %.2f | %g | %s |\n", c.store.name, c.workload.name,
				own.median(rate), rival.name, rival.median(rate), ratio, goal, map[bool]string{true: "met", false: "missed"}[ratio >= goal])
		}
	}
	return text
}

func details(kind string, cells []cell) string {
	text := "| Cell | " + kind + " | Per second (least to most) | p50 ms | p99 ms | Longest ms | Fairness | Requests | Allocations |\n|---|---|--:|--:|--:|--:|--:|--:|--:|\n"
	for _, c := range cells {
		name := c.store.name + " " + c.workload.name
		for _, r := range c.results {
			rates := r.sorted(rate)
			text += fmt.Sprintf("| %s | %s | %.0f (%.0f to %.0f) | %.2f | %.2f | %.0f | %.3f | %.2f | %.0f |\n", name, r.name, r.median(rate), rates[0], rates[len(rates)-1],
				r.median(func(s sample) float64 { return s.p50 }), r.median(func(s sample) float64 { return s.p99 }),
				r.median(func(s sample) float64 { return s.longest }), r.median(func(s sample) float64 { return s.fairness }),
				r.median(func(s sample) float64 { return s.requests }), r.median(func(s sample) float64 { return s.allocs }))
			name = ""
		}
	}
	return text
}

// publish replaces what a page has between <!-- NAME --> and <!-- end -->, for the
// figures that were measured, and draws the chart beside it.
func publish(path string, cells, rates []cell, scale, shards, idle, elections []string) error {
	page, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	put := func(name, table string) {
		page = regexp.MustCompile(`(?s)<!-- `+name+` -->.*?<!-- end -->`).ReplaceAllLiteral(page, []byte("<!-- "+name+" -->\n"+table+"<!-- end -->"))
	}
	if len(scale) > 0 {
		put("scale", "| Store | Test | At its size | At ten times that |\n|---|---|---|---|\n"+strings.Join(scale, ""))
	}
	if len(shards) > 0 {
		put("shards", shardsHead+strings.Join(shards, ""))
		put("idle shards", idleHead+strings.Join(idle, ""))
	}
	if len(elections) > 0 {
		put("elections", electionsHead+strings.Join(elections, ""))
	}
	if len(rates) > 0 {
		put("rates", summary(rates))
		put("rate details", details("Limiter", rates))
	}
	if len(cells) > 0 {
		put("summary", summary(cells))
		put("details", details("Lock", cells))
		if err := draw(strings.TrimSuffix(path, ".md")+".png", cells); err != nil {
			return err
		}
	}
	return os.WriteFile(path, page, 0o600)
}
