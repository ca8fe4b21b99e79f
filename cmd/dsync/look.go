package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/dsync-go/dsync"
)

func (a *app) leader() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "leader KEY",
		Short:   "Print the leader's value; exit 1 if nobody leads",
		Example: "  curl \"http://$(dsync leader scheduler)/status\"\n  dsync leader --watch scheduler",
		Args:    takes(1, 1),
	}
	watch := cmd.Flags().BoolP("watch", "w", false, "print a line for each change, and an empty one for a vacancy")
	cmd.RunE = a.connected(func(ctx context.Context, c *dsync.Client, args []string) error {
		election := dsync.NewElection(c, args[0])
		if !*watch {
			leader, err := election.Leader(ctx)
			if err == nil {
				fmt.Println(escape(leader.Value))
			}
			return err
		}
		for leader, err := range election.Observe(ctx) {
			switch {
			case err == nil:
				fmt.Println(escape(leader.Value))
			case errors.Is(err, dsync.ErrUnavailable):
				say(err.Error() + "; still watching")
			default:
				return err
			}
		}
		return ctx.Err()
	})
	return cmd
}

func (a *app) evict() *cobra.Command {
	return &cobra.Command{
		Use:        "evict KEY TOKEN",
		SuggestFor: []string{"unlock", "release", "kill", "rm"},
		Short:      "Force a claim out; exit 1 if there is none",
		Long: `Force out the claim with a token that "dsync inspect" shows.

The next waiter is granted at once, and the victim may run on for up to half a TTL
before it is told. Until then only fencing keeps the two apart. Nothing is printed
on success; "dsync inspect" shows who holds the key next.

A program can pass one claim from goroutine to goroutine. If the token's own holder
has released it and passed it on, the next holder is the one who is evicted.`,
		Example: "  dsync evict deploy 4608",
		Args:    takes(2, 2),
		RunE: a.connected(func(ctx context.Context, c *dsync.Client, args []string) error {
			token, err := dsync.ParseToken(args[1])
			if err != nil {
				return err
			}
			err = c.Evict(ctx, args[0], token)
			if errors.Is(err, dsync.ErrStaleToken) {
				if hint := shardsHint(ctx, c, args[0]); hint != "" {
					return exit{exitNothing, fmt.Errorf("%w; %s", err, hint)}
				}
			}
			return err
		}),
	}
}
