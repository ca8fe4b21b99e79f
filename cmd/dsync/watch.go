package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"golang.org/x/term"

	"github.com/dsync-go/dsync"
	"github.com/dsync-go/dsync/internal/tasks"
)

// A display shows each listing of a watch. rows is nil while the store does not answer.
type display[R any] func(rows []R, hint string) error

// watch shows what look returns until ctx ends, and rides out outages.
func watch[R any](ctx context.Context, interval time.Duration, look func() ([]R, string, error), show display[R]) error {
	var outage string // the first error, so that one outage is reported once
	for live := true; live; live = tasks.Sleep(ctx, interval) {
		rows, hint, err := look()
		switch {
		case ctx.Err() != nil:
			return ctx.Err()
		case err == nil:
			outage = ""
		case !errors.Is(err, dsync.ErrUnavailable):
			return err
		case outage == "":
			outage = err.Error() + "; still watching"
		}
		if err := show(rows, hint+outage); err != nil {
			return err
		}
	}
	return ctx.Err()
}

func newDisplay[R any](asJSON bool, printTable table[R]) display[R] {
	if !asJSON && os.Getenv("TERM") != "dumb" && enableEscapes(os.Stdout) {
		return printTable.redraw
	}
	var said string
	return func(rows []R, hint string) error {
		if hint != said && hint != "" {
			defer say(hint)
		}
		switch said = hint; {
		case rows == nil:
			return nil
		case asJSON:
			return printJSON(os.Stdout, rows, "")
		}
		defer fmt.Println()
		return printTable(os.Stdout, rows)
	}
}

// redraw replaces what the terminal shows with as much of the table as fits.
func (printTable table[R]) redraw(rows []R, hint string) error {
	const clearScreen, noWrap, wrap = "\x1b[H\x1b[J", "\x1b[?7l", "\x1b[?7h"
	const spare = 5 // lines for the time, the count of the rest, the hint and the cursor
	_, height, _ := term.GetSize(int(os.Stdout.Fd()))
	shown := len(rows)
	if height > 0 {
		shown = min(shown, max(1, height-1-spare))
	}
	var screen strings.Builder
	fmt.Fprintln(&screen, time.Now().Format(time.TimeOnly))
	if rows != nil {
		_ = printTable(&screen, rows[:shown]) // a Builder cannot fail
	}
	if shown < len(rows) {
		fmt.Fprintf(&screen, "and %d more\n", len(rows)-shown)
	}
	_, err := fmt.Print(clearScreen, noWrap, screen.String(), wrap)
	if hint != "" {
		say(hint)
	}
	return err
}
