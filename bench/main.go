// Bench measures dsync beside each store's best Go locks and rate limiters,
// interleaved on the same real server. It fails if two holders ever overlap, or if a
// limiter decides wrongly.
//
//	go -C bench run . -only 'Redis/(single|hot)' -repeats 3 -profile cpu.prof
//
// With -doc it rewrites the figures and the chart of that page. The locks, the rates
// and the scale have separate tables, so this refreshes the rates alone:
//
//	go -C bench run . -only Redis/rate -doc ../docs/performance.md
//
// The elections on Kubernetes need kube-apiserver on the PATH or in DSYNC_KUBE_APISERVER,
// and are left out without it.
package main

import (
	"flag"
	"fmt"
	"log"
	"os"
	"regexp"
	"runtime/pprof"
	"slices"
	"strings"
	"time"
)

var (
	only    = flag.String("only", "", "run what matches `STORE/WORKLOAD/CONTENDER`, each a regular expression; scale, shards and elections count as workloads")
	repeats = flag.Int("repeats", 5, "runs of each contender in each cell")
	window  = flag.Duration("window", time.Second, "how long each run is measured for")
	doc     = flag.String("doc", "", "Markdown `FILE` to write the figures into")
	profile = flag.String("profile", "", "write a CPU profile to `FILE`")
)

func main() {
	flag.Parse()
	log.SetFlags(0)
	if *profile != "" {
		f, err := os.Create(*profile)
		must(err)
		must(pprof.StartCPUProfile(f))
		defer pprof.StopCPUProfile()
	}

	var cells, rates []cell
	var scale, shards, idle, elections []string
	for _, s := range stores {
		if !wanted(0, s.name) {
			continue
		}
		withServers(func(h *host) {
			running := s.start(h)
			for _, w := range workloads {
				if wanted(1, w.name) {
					cells = append(cells, measureCell(s, w, running))
					fmt.Print(details("Lock", cells[len(cells)-1:]), "\n")
				}
			}
			for _, w := range rateWorkloads {
				if wanted(1, w.name) && running.ratePeers != nil {
					rates = append(rates, measureRateCell(s, w, running))
					fmt.Print(details("Limiter", rates[len(rates)-1:]), "\n")
				}
			}
			if wanted(1, "shards") && running.dial != nil {
				events, atRest := measureShards(s.name, running)
				shards, idle = append(shards, events...), append(idle, atRest)
			}
			if wanted(1, "scale") {
				scale = append(scale, measureScale(s.name, running)...)
			}
		})
	}
	if wanted(0, "Kubernetes") && wanted(1, "elections") {
		withServers(func(h *host) { elections = measureElections(h) })
	}
	if all := slices.Concat(cells, rates); len(all) > 0 {
		fmt.Print(summary(all))
	}
	if *doc != "" {
		must(publish(*doc, cells, rates, scale, shards, idle, elections))
	}
}

// wanted matches a name against one part of -only.
func wanted(part int, name string) bool {
	parts := strings.Split(*only, "/")
	return part >= len(parts) || regexp.MustCompile(parts[part]).MatchString(name)
}

func must(err error) {
	if err != nil {
		panic(err) // so that the servers are stopped
	}
}

// A host is what package testserver needs of a test.
type host struct{ cleanups []func() }

func withServers(f func(*host)) {
	h := new(host)
	defer func() {
		for i := len(h.cleanups) - 1; i >= 0; i-- {
			h.cleanups[i]()
		}
	}()
	f(h)
}

func (h *host) Helper()                           {}
func (h *host) Cleanup(f func())                  { h.cleanups = append(h.cleanups, f) }
func (h *host) Fatalf(format string, args ...any) { log.Panicf(format, args...) }
func (h *host) Skipf(format string, args ...any)  { log.Panicf(format, args...) }
func (h *host) Logf(format string, args ...any)   { log.Printf(format, args...) }

func (h *host) TempDir() string {
	dir, err := os.MkdirTemp("", "dsync-bench")
	must(err)
	h.Cleanup(func() { _ = os.RemoveAll(dir) })
	return dir
}
