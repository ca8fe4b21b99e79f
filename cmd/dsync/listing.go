package main

import (
	"context"
	"errors"
	"io"
	"os"
	"time"

	"github.com/spf13/cobra"

	"github.com/dsync-go/dsync"
)

// A table prints a heading and rows.
type table[R any] func(io.Writer, []R) error

// A reader returns the rows for a command's argument, and a hint about what their table
// does not show by itself. The rows are nil only with an error, and the hint is then empty.
type reader[R any] func(ctx context.Context, c *dsync.Client, arg string) (rows []R, hint string, err error)

// addListing makes cmd print what read returns, as a table or as JSON, once or with --watch.
func addListing[R any](a *app, cmd *cobra.Command, printTable table[R], read reader[R]) *cobra.Command {
	interval := duration(time.Second)
	asJSON := cmd.Flags().Bool("json", false, "print JSON")
	watching := cmd.Flags().BoolP("watch", "w", false, "list again and again, until interrupted")
	cmd.Flags().Var(&interval, "interval", "time between two listings of --watch")
	cmd.PreRunE = func(cmd *cobra.Command, _ []string) error {
		switch {
		case interval <= 0:
			return errors.New("--interval must be positive")
		case cmd.Flags().Changed("interval") && !*watching:
			return errors.New("--interval needs --watch")
		}
		return nil
	}
	cmd.RunE = a.connected(func(ctx context.Context, c *dsync.Client, args []string) error {
		look := func() (rows []R, hint string, err error) {
			if rows, hint, err = read(ctx, c, append(args, "")[0]); *asJSON {
				hint = ""
			}
			return rows, hint, err
		}
		if *watching {
			return watch(ctx, time.Duration(interval), look, newDisplay(*asJSON, printTable))
		}
		rows, hint, err := look()
		switch {
		case err != nil:
			return err
		case *asJSON:
			return printJSON(os.Stdout, rows, "  ")
		case hint != "":
			defer say(hint)
		}
		return printTable(os.Stdout, rows)
	})
	return cmd
}
