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

func (a *app) standing(claims []dsync.Claim, err error) string {
	if err != nil {
		return "the store does not answer"
	}
	held := len(claims) - len(slices.DeleteFunc(slices.Clone(claims), func(c dsync.Claim) bool { return c.Held }))
	if held == 0 {
		return "nobody holds it"
	}
	text := "held by " + escape(claims[0].Owner)
	if held > 1 {
		text += fmt.Sprintf(" and %d more", held-1)
	}
	if i := slices.IndexFunc(claims[held:], func(c dsync.Claim) bool { return c.Owner == a.owner }); i >= 0 {
		text = fmt.Sprintf("place %d of %d, %s", i+1, len(claims)-held, text)
	}
	return text
}
