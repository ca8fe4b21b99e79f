package main

import (
	"errors"
	"fmt"
	"io"
	"log"
	"slices"
	"strings"
)

// A benchmark measures the chosen sections, and publishes each figure as soon as it has it.
type benchmark struct {
	plan
	sections []string
	page     page
	out      io.Writer
	warm     func() // called when a server is ready to be measured

	locks, rates []cell
	rows         map[string]string // so far, by the name of their table
	failures     []error
}

// run returns the failures, if any.
func (b *benchmark) run() error {
	b.rows = make(map[string]string)
	if b.has("distant") {
		b.guard("The round trip", func() {
			text := fmt.Sprintf("The round trip through the idle relay measured %.2f ms.\n", 1000*measureRoundTrip(distance).Seconds())
			fmt.Fprintln(b.out, text)
			b.put("round trip", text)
		})
	}
	if b.has("loopback") || b.has("distant") || b.has("growth") {
		b.onEachStore(b.measureLocks)
	}
	if len(b.locks) > 0 {
		fmt.Fprint(b.out, "\n", ratios(b.locks), "\n", peerWins(b.locks))
	}
	if b.has("rates") || b.has("shards") || b.has("scale") {
		b.onEachStore(b.measureOthers)
	}
	if b.has("elections") && only.wants(storePart, "Kubernetes") && only.wants(workloadPart, "elections") {
		b.guard("Kubernetes", func() {
			withServers(func(h *host) { b.add("elections", electionsHead, measureElections(h)...) })
		})
	}
	return errors.Join(b.failures...)
}

func (b *benchmark) has(section string) bool { return slices.Contains(b.sections, section) }

func (b *benchmark) onEachStore(measure func(*host, store)) {
	for _, s := range stores {
		if only.wants(storePart, s.name) {
			b.guard(s.name, func() { withServers(func(h *host) { measure(h, s) }) })
		}
	}
}

func (b *benchmark) measureLocks(h *host, s store) {
	d := s.start(h)
	workloads := slices.DeleteFunc(slices.Clone(b.workloads), func(w workload) bool { return !only.wants(workloadPart, w.name) })
	tests := slices.DeleteFunc(slices.Concat(commonGrowth, d.growth), func(t growthTest) bool {
		return !b.has("growth") || !only.wants(workloadPart, t.name)
	})
	if len(workloads)+len(tests) == 0 {
		return
	}
	near, far := d.direct(), d.at(startRelay(h, d.addr, distance).addr)
	b.warmUp(near)
	b.warm()
	for _, w := range workloads {
		if b.has("loopback") {
			b.addLocks(b.measureCell(cell{store: s, workload: w}, near.contenders()))
		}
		if b.has("distant") {
			b.addLocks(b.measureCell(cell{store: s, workload: w, distant: true}, far.contenders()))
		}
	}
	if len(b.locks) > 0 {
		b.fail("Drawing the chart", b.page.putChart(b.locks))
	}
	for _, test := range tests {
		rows, err := b.measureGrowth(test, d)
		if err != nil {
			b.fail(s.name+" "+test.name, err)
			rows = []growthRow{{measure: test.name, to: "failed"}}
		}
		for _, r := range rows {
			line := fmt.Sprintf("| %s | %s | %s | %s | %s |\n", s.name, r.measure, r.from, r.to, r.growth)
			fmt.Fprint(b.out, line)
			b.add("growth", growthHead, line)
		}
	}
}

func (b *benchmark) addLocks(c cell) {
	b.show("Lock", c)
	b.locks = append(b.locks, c)
	b.put("ratios", ratios(b.locks))
	b.put("peer wins", peerWins(b.locks))
	table := "details"
	if c.distant {
		table = "distant details"
	}
	b.put(table, details("Lock", slices.DeleteFunc(slices.Clone(b.locks), func(other cell) bool { return other.distant != c.distant })))
}

func (b *benchmark) measureOthers(h *host, s store) {
	running := s.start(h).direct()
	b.warm()
	for _, w := range rateWorkloads {
		if b.has("rates") && only.wants(workloadPart, w.name) && running.ratePeers != nil {
			c := b.measureRateCell(s, w, running)
			b.show("Limiter", c)
			b.rates = append(b.rates, c)
			b.put("rates", rateRatios(b.rates))
			b.put("rate details", details("Limiter", b.rates))
		}
	}
	if b.has("shards") && only.wants(workloadPart, "shards") && running.dial != nil {
		events, idle := measureShards(s.name, running)
		b.add("shards", shardsHead, events...)
		b.add("idle shards", idleHead, idle)
	}
	if b.has("scale") && only.wants(workloadPart, "scale") {
		b.add("scale", scaleHead, measureScale(s.name, running)...)
	}
}

// show prints a cell, and records its failures.
func (b *benchmark) show(kind string, c cell) {
	fmt.Fprintln(b.out, details(kind, []cell{c}))
	for _, r := range c.results {
		b.fail(c.name()+", "+r.name, r.failure)
	}
}

// add adds rows to a table of the page.
func (b *benchmark) add(table, head string, rows ...string) {
	if len(rows) > 0 {
		b.rows[table] += strings.Join(rows, "")
		b.put(table, head+b.rows[table])
	}
}

func (b *benchmark) put(table, text string) { b.fail("Writing "+table, b.page.put(table, text)) }

func (b *benchmark) guard(what string, f func()) { b.fail(what, catch(f)) }

// fail records err, unless it is nil.
func (b *benchmark) fail(what string, err error) {
	if err != nil {
		log.Printf("%s: %v", what, err)
		b.failures = append(b.failures, fmt.Errorf("%s: %w", what, err))
	}
}
