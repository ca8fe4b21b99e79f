package main

import (
	"fmt"
	"slices"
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
func p99(s sample) float64  { return s.p99 }

func (c cell) title() string { return c.store.name + " " + c.workload.name }

func (c cell) network() string {
	if c.distant {
		return fmt.Sprint(distance.Milliseconds(), " ms")
	}
	return "loopback"
}

func (c cell) name() string { return c.title() + ", " + c.network() }

// A match is dsync's result beside a peer's.
type match struct{ own, rival result }

func (m match) ratio() float64 { return m.own.median(rate) / m.rival.median(rate) }

// against matches dsync with the named peer, or with the fastest if the name is empty.
// There is no match if dsync or any peer that could be the rival has failed.
func (c cell) against(name string) (m match, ok bool) {
	for _, r := range c.results {
		switch {
		case r.role == subject:
			m.own = r
		case r.role != peer || name != "" && name != r.name:
		case r.failure != nil:
			return m, false
		case m.rival.samples == nil || r.median(rate) > m.rival.median(rate):
			m.rival = r
		}
	}
	return m, m.own.samples != nil && m.rival.samples != nil
}

// compare matches dsync with the peer that the table of ratios and the chart use.
func (c cell) compare() (match, bool) { return c.against(c.store.rivals[c.workload.name]) }

// ratios has a row for each workload on each store, with loopback and the distant network side by side.
func ratios(cells []cell) string {
	text := "| Cell | dsync, per second | Peer, per second | Ratio | At 2 ms: dsync | Peer | Ratio |\n|---|--:|---|--:|--:|---|--:|\n"
	columns := func(title string, distant bool) string {
		for _, c := range cells {
			if m, ok := c.compare(); ok && c.title() == title && c.distant == distant {
				return fmt.Sprintf(" %.0f | %s, %.0f | **%.2f** |", m.own.median(rate), m.rival.name, m.rival.median(rate), m.ratio())
			}
		}
		return " | | |"
	}
	for _, c := range slices.CompactFunc(slices.Clone(cells), func(a, b cell) bool { return a.title() == b.title() }) {
		text += "| " + c.title() + " |" + columns(c.title(), false) + columns(c.title(), true) + "\n"
	}
	return text
}

// peerWins lists the cells in which any peer is faster than dsync.
func peerWins(cells []cell) string {
	rows := ""
	for _, c := range cells {
		if m, ok := c.against(""); ok && m.ratio() < 1 {
			verdict := "No"
			if slices.Max(m.own.sorted(rate)) >= slices.Min(m.rival.sorted(rate)) {
				verdict = "Yes"
			}
			rows += fmt.Sprintf("| %s | %s | %s | %.2f× | %s | %.2f | %.2f |\n", c.title(), c.network(), m.rival.name, 1/m.ratio(), verdict,
				m.rival.median(p99), m.own.median(p99))
		}
	}
	if rows == "" {
		return "No peer was faster in this run.\n"
	}
	return "| Cell | Network | Fastest peer | Its lead | Runs overlap | Its p99 wait, ms | dsync's |\n|---|---|---|--:|---|--:|--:|\n" + rows
}

func rateRatios(cells []cell) string {
	text := "| Store | Workload | dsync, per second | Peer | Peer, per second | Ratio |\n|---|---|--:|---|--:|--:|\n"
	for _, c := range cells {
		if m, ok := c.compare(); ok {
			text += fmt.Sprintf("| %s | %s | %.0f | %s | %.0f | %.2f |\n", c.store.name, c.workload.name, m.own.median(rate), m.rival.name, m.rival.median(rate), m.ratio())
		}
	}
	return text
}

func details(kind string, cells []cell) string {
	text := "| Cell | " + kind + " | Per second (least to most) | p50 ms | p99 ms | Longest ms | Fairness | Requests | Allocations |\n|---|---|--:|--:|--:|--:|--:|--:|--:|\n"
	for _, c := range cells {
		name := c.title()
		if c.distant {
			name = c.name()
		}
		for _, r := range c.results {
			text += fmt.Sprintf("| %s | %s | %s |\n", name, r.name, r.figures(c.distant))
			name = ""
		}
	}
	return text
}

func (r result) figures(distant bool) string {
	if r.failure != nil {
		return "failed | | | | | |"
	}
	rates, allocs := r.sorted(rate), fmt.Sprintf("%.0f", r.median(func(s sample) float64 { return s.allocs }))
	if distant {
		allocs = "" // the relay's would be among them
	}
	return fmt.Sprintf("%.0f (%.0f to %.0f) | %.2f | %.2f | %.0f | %.3f | %.2f | %s", r.median(rate), rates[0], rates[len(rates)-1],
		r.median(func(s sample) float64 { return s.p50 }), r.median(p99),
		r.median(func(s sample) float64 { return s.longest }), r.median(func(s sample) float64 { return s.fairness }),
		r.median(func(s sample) float64 { return s.requests }), allocs)
}
