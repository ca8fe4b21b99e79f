package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/dsync-go/dsync"
)

// A work is what runs under a lease.
type work = func(context.Context, *dsync.Lease) error

func (a *app) run() *cobra.Command {
	var shared, noWait bool
	var size int64
	var limit rateFlags
	var wait, every, maxHold time.Duration
	cmd := &cobra.Command{
		Use:   "run KEY -- CMD [ARG...]",
		Short: "Run a command under a lock",
		Long: `Run a command under a lock, with no shell in between.

The command gets DSYNC_KEY and DSYNC_TOKEN, the standard streams, and the signals
sent to dsync. If the lock is lost, its process group gets SIGTERM, and SIGKILL
after --grace: before anyone else can have the lock. Ctrl-Z is ignored, since a
suspended holder would lose the lock.

With --max-hold, the lock is lost that long after the command starts. SIGKILL then
comes after --grace or TTL/20, whichever is less.

With --rate, a run takes the lock and then waits for its turn. Runs start evenly
spaced unless --burst is given, and still go one at a time unless --size or --shared
is given. --wait and --no-wait cover the lock and the rate together.`,
		Example: `  dsync run deploy -- ./deploy.sh production
  dsync run --size 3 --wait 10m builds -- make
  dsync run --max-hold 30m backup -- ./backup.sh
  dsync run --rate 100/1m --size 5 api -- ./call.sh
  dsync run --every 1h report -- ./report.sh    # in the crontab of every replica`,
	}
	flags := cmd.Flags()
	flags.BoolVar(&shared, "shared", false, "share the lock with other --shared runs")
	flags.Int64Var(&size, "size", 1, "admit up to `N` runs at once")
	flags.Var((*duration)(&wait), "wait", "give up after this long (default: never)")
	flags.BoolVar(&noWait, "no-wait", false, "give up at once if the lock is busy or the rate is used up")
	flags.Var((*duration)(&every), "every", "run until one success in each `PERIOD` across the fleet; a skipped run exits 0")
	flags.Var((*duration)(&maxHold), "max-hold", "stop the command and exit 76 once it has held the lock this long (default: no limit)")
	limit.addTo(cmd, "how often runs may start across the fleet")
	a.grace.addTo(cmd)
	cmd.MarkFlagsMutuallyExclusive("rate", "every")
	cmd.MarkFlagsMutuallyExclusive("shared", "size", "every")
	cmd.MarkFlagsMutuallyExclusive("wait", "no-wait")
	cmd.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error { return adviseDash(cmd, 1, err) })
	cmd.Args = func(cmd *cobra.Command, args []string) error {
		if size < 1 || wait < 0 || flags.Changed("every") && every <= 0 {
			return errors.New("--size and --every must be positive, and --wait must not be negative")
		}
		if flags.Changed("max-hold") && maxHold <= 0 {
			return errors.New("--max-hold must be positive")
		}
		if err := limit.check(cmd); err != nil {
			return err
		}
		return a.takesCommand(1)(cmd, args)
	}
	cmd.RunE = a.connected(func(ctx context.Context, c *dsync.Client, args []string) error {
		key := args[0]
		opts := []dsync.Option{dsync.WithMaxHold(maxHold)}
		if noWait || flags.Changed("wait") {
			opts = append(opts, dsync.WithMaxWait(wait))
		}
		if shared {
			size = dsync.Unlimited // which makes a gate's permit a reader's lease
		}
		err := a.supervise(ctx, c, key, args[1:], func(fn work) (err error) {
			switch {
			case every > 0:
				_, err = dsync.NewPeriodic(c, key, every, opts...).Do(ctx, fn)
			case limit.given():
				err = dsync.NewGate(c, key, size, limit.rate(), opts...).Do(ctx, fn)
			case shared:
				err = dsync.NewRWMutex(c, key, opts...).DoRead(ctx, fn)
			default:
				err = dsync.NewSemaphore(c, key, size, opts...).Do(ctx, 1, fn)
			}
			return err
		})
		refusal, refused := errors.AsType[*dsync.RateError](err)
		switch {
		case errors.Is(err, dsync.ErrMaxHold):
			return exit{exitLost, fmt.Errorf("lease lost: key %q: it was held for longer than --max-hold %s, so the command was stopped", key, brief(maxHold))}
		case !errors.Is(err, dsync.ErrBusy) || errors.Is(err, dsync.ErrUnavailable):
			return err
		case refused:
			return exit{exitBusy, limit.explain(refusal)}
		}
		return fmt.Errorf("%w: %s", err, heldBy(c.Inspect(ctx, key)))
	})
	return cmd
}

// takesCommand checks for n arguments, then --, then a command that exists and can
// be stopped in time.
func (a *app) takesCommand(n int) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		if cmd.ArgsLenAtDash() != n || len(args) == n {
			return adviseDash(cmd, n, usage(cmd))
		}
		if err := a.grace.check(a.ttl, a.ttl); err != nil {
			return err
		}
		return findCommand(args[n]) // before a wait that would be for nothing
	}
}

// adviseDash adds advice to err if a command follows the n arguments with no -- before it.
func adviseDash(cmd *cobra.Command, n int, err error) error {
	if cmd.ArgsLenAtDash() < 0 && cmd.Flags().NArg() > n {
		return fmt.Errorf("%w; put -- before the command", err)
	}
	return err
}
