// Bench measures dsync beside each store's best Go locks, interleaved on the same
// real server. It fails if two holders ever overlap.
//
//	go -C bench run . -only 'Redis/(single|hot)' -repeats 3 -profile cpu.prof
//
// With -doc it rewrites the figures and the chart of that page.
package main

import (
	"flag"
	"fmt"
	"log"
	"os"
	"regexp"
	"runtime/pprof"
	"time"
)

var (
	only    = flag.String("only", "", "run what matches `REGEXP`, among store/workload/contender and store/scale")
	repeats = flag.Int("repeats", 5, "runs of each contender in each cell")
	window  = flag.Duration("window", 1500*time.Millisecond, "how long each run is measured for")
	doc     = flag.String("doc", "", "Markdown `FILE` to write the figures into")
	profile = flag.String("profile", "", "write a CPU profile to `FILE`")
)

func main() {
	flag.Parse()
	log.SetFlags(0)
	wanted, err := regexp.Compile(*only)
	must(err)
	if *profile != "" {
		f, err := os.Create(*profile)
		must(err)
		must(pprof.StartCPUProfile(f))
		defer pprof.StopCPUProfile()
	}

	var cells []cell
	var scale []string
	for _, s := range stores {
		withServers(func(h *host) {
			var running *server
			start := func() *server {
				if running == nil {
					running = s.start(h)
				}
				return running
			}
			for _, w := range workloads {
				if c := measureCell(s, w, start, wanted); len(c.results) > 0 {
					cells = append(cells, c)
					fmt.Print(details([]cell{c}), "\n")
				}
			}
			if wanted.MatchString(s.name + "/scale") {
				scale = append(scale, measureScale(s.name, start())...)
			}
		})
	}
	fmt.Print(summary(cells))
	if *doc != "" {
		must(publish(*doc, cells, scale))
	}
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
