package main

import (
	"log"
	"os"
)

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
