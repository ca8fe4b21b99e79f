package main

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"golang.org/x/term"

	"github.com/dsync-go/dsync"
	"github.com/dsync-go/dsync/internal/tasks"
)

// showQueue keeps a line on the terminal that says whom dsync waits for, until stop
// is called.
func (a *app) showQueue(ctx context.Context, c *dsync.Client, key string) (stop func()) {
	fd := int(os.Stderr.Fd())
	if !term.IsTerminal(fd) {
		return func() {}
	}
	ctx, cancel := context.WithCancel(ctx)
	done := make(chan struct{})
	go func() {
		defer close(done)
		shown := 0
		show := func(text string) {
			line := []rune(text)
			if width, _, _ := term.GetSize(fd); width > 1 {
				line = line[:min(len(line), width-1)]
			}
			if shown > 0 {
				fmt.Fprint(os.Stderr, "\r", strings.Repeat(" ", shown+len("^C")), "\r")
			}
			fmt.Fprint(os.Stderr, string(line))
			shown = len(line)
		}
		defer show("")
		for tasks.Sleep(ctx, 500*time.Millisecond) {
			if claims, err := c.Inspect(ctx, key); ctx.Err() == nil {
				show("Waiting for " + escape(key) + ": " + a.standing(claims, err))
			}
		}
	}()
	return func() {
		cancel()
		<-done
	}
}

// standing says where dsync is in a key's queue, and who holds the key.
func (a *app) standing(claims []dsync.Claim, err error) string {
	waiters := slices.DeleteFunc(slices.Clone(claims), func(c dsync.Claim) bool { return c.Held })
	own := func(c dsync.Claim) bool { return c.Owner == a.owner }
	if i := slices.IndexFunc(waiters, own); i >= 0 {
		return fmt.Sprintf("place %d of %d, %s", i+1, len(waiters), heldBy(claims, err))
	}
	if slices.ContainsFunc(claims, own) { // a run that has the lock can only be waiting for its rate
		return "its rate is used up"
	}
	return heldBy(claims, err)
}

// heldBy names the holders in what Inspect returned.
func heldBy(claims []dsync.Claim, err error) string {
	const most = 3 // holders that are named
	var holders []string
	for _, c := range claims {
		if c.Held {
			holders = append(holders, fmt.Sprintf("%s (token %d)", escape(c.Owner), c.Token))
		}
	}
	switch {
	case err != nil:
		return "the store does not answer"
	case len(holders) == 0:
		return "nobody holds it now"
	}
	text := "held by " + strings.Join(holders[:min(len(holders), most)], ", ")
	if len(holders) > most {
		text += fmt.Sprintf(" and %d more", len(holders)-most)
	}
	return text
}
