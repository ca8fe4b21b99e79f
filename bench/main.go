// Bench measures dsync beside each store's best Go locks and rate limiters,
// interleaved on the same real server. A measurement fails if two holders ever overlap,
// or if a limiter decides wrongly. The others then go on, and the exit status is 1.
//
// With -doc it rewrites that page's tables and chart as it goes. It leaves the sections
// that it does not measure as they are, so this refreshes the locks and their growth alone:
//
//	go -C bench run . -sections loopback,distant,growth -doc ../docs/performance.md
//
// This profiles one cell:
//
//	go -C bench run . -sections loopback -only 'Redis/single/^dsync$' -window 2s -profile cpu.prof
//
// The elections on Kubernetes need kube-apiserver on the PATH or in DSYNC_KUBE_APISERVER,
// and are left out without it.
package main

import (
	"errors"
	"flag"
	"log"
	"os"
	"regexp"
	"runtime/pprof"
	"slices"
	"strings"
	"sync"
)

var allSections = []string{"loopback", "distant", "growth", "rates", "shards", "scale", "elections"}

// A filter has a regular expression for each part of STORE/WORKLOAD/CONTENDER. A missing one matches anything.
type filter []*regexp.Regexp

const (
	storePart = iota
	workloadPart
	contenderPart
)

var only filter

func (f filter) wants(part int, name string) bool { return part >= len(f) || f[part].MatchString(name) }

func (f *filter) parse(text string) error {
	for part := range strings.SplitSeq(text, "/") {
		pattern, err := regexp.Compile(part)
		if err != nil {
			return err
		}
		*f = append(*f, pattern)
	}
	return nil
}

func main() {
	log.SetFlags(0)
	b := benchmark{plan: fullPlan, sections: allSections, out: os.Stdout, warm: func() {}}
	flag.Func("only", "run what matches `STORE/WORKLOAD/CONTENDER`, each a regular expression; growth tests, scale, shards and elections count as workloads", only.parse)
	flag.Func("sections", "run only this `LIST` of sections, out of "+strings.Join(allSections, ","), func(list string) error {
		b.sections = strings.Split(list, ",")
		if slices.ContainsFunc(b.sections, func(name string) bool { return !slices.Contains(allSections, name) }) {
			return errors.New("unknown section")
		}
		return nil
	})
	flag.IntVar(&b.repeats, "repeats", b.repeats, "runs of each contender in each cell")
	flag.DurationVar(&b.window, "window", b.window, "how long a run is measured for; hot keys and rates get 2.5 times that")
	flag.StringVar(&b.page.path, "doc", "", "Markdown `FILE` to write the figures into")
	profile := flag.String("profile", "", "write a CPU profile to `FILE`, from the end of the first warm-up")
	flag.Parse()
	if b.repeats < 1 || b.window <= 0 {
		log.Fatal("-repeats and -window must be positive")
	}
	if *profile != "" {
		f, err := os.Create(*profile)
		must(err)
		b.warm = sync.OnceFunc(func() { must(pprof.StartCPUProfile(f)) })
	}
	err := b.run()
	pprof.StopCPUProfile()
	if err != nil {
		log.Fatalf("These failed:\n%v", err)
	}
}
