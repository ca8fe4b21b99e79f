package main

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/dsync-go/dsync"
)

func (a *app) check() *cobra.Command {
	return &cobra.Command{
		Use:     "check",
		Short:   "Try a lock, and report on the store",
		Example: "  dsync check --store etcd://localhost:2379",
		Args:    takes(0, 0),
		RunE:    a.connected(a.examine),
	}
}

func (a *app) examine(ctx context.Context, c *dsync.Client, _ []string) error {
	info, err := c.Describe(ctx)
	if err != nil {
		return err
	}
	trips := make([]time.Duration, 5)
	for i := range trips {
		began := time.Now()
		if err := c.Ping(ctx); err != nil {
			return err
		}
		trips[i] = time.Since(began)
	}
	slices.Sort(trips)
	began := time.Now()
	l, err := dsync.NewMutex(c, "dsync.check/"+rand.Text()).TryAcquire(ctx)
	if err == nil {
		err = l.Release()
	}
	if err != nil {
		return err
	}

	w := newTable(os.Stdout)
	fmt.Fprintf(w, "Store\t%s %s\n", info.Store, escape(cmp.Or(info.Version, "(version not given)")))
	fmt.Fprintf(w, "Test lock\ttaken and released in %v\n", time.Since(began).Round(time.Microsecond))
	fmt.Fprintf(w, "Round trip\t%v\n", trips[len(trips)/2].Round(time.Microsecond))
	fmt.Fprintf(w, "TTL\t%v granted, of %v asked\n", info.TTL.Round(time.Millisecond), a.ttl)
	for _, line := range info.Guarantees {
		fmt.Fprintf(w, "Guarantee\t%s\n", line)
	}
	for _, line := range info.Warnings {
		fmt.Fprintf(w, "Unsafe\t%s\n", escape(line))
	}
	if len(info.Warnings) == 0 {
		fmt.Fprintln(w, "Settings\tnone found unsafe")
	}
	return w.Flush()
}
