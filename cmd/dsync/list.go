package main

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/dsync-go/dsync"
)

func (a *app) ls() *cobra.Command {
	return a.claimListing(&cobra.Command{
		Use:        "ls [PREFIX]",
		SuggestFor: []string{"status", "ps"},
		Short:      "List the holders and waiters of all keys, or of those with a prefix",
		Example:    "  dsync ls\n  dsync ls --watch\n  dsync ls --json orders/",
		Args:       takes(0, 1),
	}, "no key that starts with %q has a holder or a waiter", func(ctx context.Context, c *dsync.Client, prefix string) (keys []string, _ error) {
		for key, err := range c.Keys(ctx, prefix) {
			if err != nil {
				return nil, err
			}
			keys = append(keys, key)
		}
		return keys, nil
	})
}

func (a *app) inspect() *cobra.Command {
	return a.claimListing(&cobra.Command{
		Use:     "inspect KEY",
		Short:   "Show a key's holders and waiters, in order",
		Example: "  dsync inspect deploy\n  dsync inspect --json deploy",
		Args:    takes(1, 1),
	}, "key %q has no holder or waiter", func(_ context.Context, _ *dsync.Client, key string) ([]string, error) { return []string{key}, nil })
}

// A selector returns the keys that a command's argument stands for.
type selector func(ctx context.Context, c *dsync.Client, arg string) ([]string, error)

func (s selector) rows(ctx context.Context, c *dsync.Client, arg string) ([]row, error) {
	keys, err := s(ctx, c, arg)
	if err != nil {
		return nil, err
	}
	rows := []row{}
	for _, key := range keys {
		claims, err := c.Inspect(ctx, key)
		if err != nil {
			return nil, err
		}
		for _, claim := range claims {
			rows = append(rows, newRow(key, claim))
		}
	}
	return rows, nil
}

// claimListing makes cmd print the claims on the keys that its argument selects. none is
// the format of what it says if there are no claims.
func (a *app) claimListing(cmd *cobra.Command, none string, selected selector) *cobra.Command {
	cmd.Long = cmd.Short + `.

WAITED+HELD counts from when the claim joined the queue. EXPIRES-IN is when the store
will drop the claim unless its owner renews it, or "-" if the store does not say. A
live owner keeps it above half of its TTL.`
	return addListing(a, cmd, printRows, func(ctx context.Context, c *dsync.Client, arg string) ([]row, string, error) {
		rows, err := selected.rows(ctx, c, arg)
		if err != nil {
			return nil, "", err
		}
		if len(rows) == 0 && arg != "" {
			if hint := shardsHint(ctx, c, arg); hint != "" {
				return rows, hint, nil
			}
		}
		return rows, a.hint(rows, none, arg), nil
	})
}

// hint returns what a table of rows does not show by itself, or "".
func (a *app) hint(rows []row, none, arg string) string {
	switch {
	case slices.ContainsFunc(rows, func(r row) bool { return r.State == "waiting" }):
		return "more callers may wait inside each owner, which queues only its first few in the store; a Go program's Client.Snapshot lists them all"
	case len(rows) > 0:
		return ""
	case arg == "":
		return "no key has a holder or a waiter in " + a.place
	case strings.Contains(arg, "*"):
		return fmt.Sprintf(none, arg) + " in " + a.place + `; a prefix has no wildcards, so for "orders/*" use "dsync ls orders/"`
	}
	return fmt.Sprintf(none, arg) + " in " + a.place
}
