package main

import (
	"context"
	"errors"
	"time"

	"github.com/spf13/cobra"

	"github.com/dsync-go/dsync"
)

func (a *app) elect() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "elect KEY VALUE -- CMD [ARG...]",
		Short: "Run a command only while leading",
		Long: `Campaign with VALUE, and run a command as "dsync run" does while leading.

After a loss the command is stopped, and dsync campaigns again. When the command
exits by itself, dsync resigns and exits with its code.

With --priority, dsync steps down for a candidate with a higher one. The command's
process group gets SIGTERM, and SIGKILL after --stop-timeout. dsync leads until the
whole group has exited, and then campaigns again. A candidate with no --priority
neither displaces a leader nor is displaced.`,
		Example: `  dsync elect scheduler "$(hostname):8080" -- ./scheduler
  dsync elect --priority 10 scheduler main-zone -- ./scheduler
  dsync elect --priority -1 scheduler last-resort -- ./scheduler`,
	}
	flags := cmd.Flags()
	var priority integer
	flags.Var(&priority, "priority", "take over from a leader whose priority is below `N`, which may be negative (default: none)")
	a.stopTimeout = 30 * time.Second
	flags.Var((*duration)(&a.stopTimeout), "stop-timeout", "time from SIGTERM to SIGKILL when a higher priority takes over")
	a.grace.addTo(cmd)
	cmd.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error { return adviseDash(cmd, 2, err) })
	cmd.Args = func(cmd *cobra.Command, args []string) error {
		switch {
		case a.stopTimeout < 0:
			return errors.New("--stop-timeout must not be negative")
		case flags.Changed("stop-timeout") && !flags.Changed("priority"):
			return errors.New("--stop-timeout needs --priority; for a lost lock, use --grace")
		}
		return a.takesCommand(2)(cmd, args)
	}
	cmd.RunE = a.connected(func(ctx context.Context, c *dsync.Client, args []string) error {
		var opts []dsync.Option
		if flags.Changed("priority") {
			opts = append(opts, dsync.WithPriority(int(priority)))
		}
		election := dsync.NewElection(c, args[0], opts...)
		for {
			err := a.supervise(ctx, c, args[0], args[2:], func(fn work) error {
				l, err := election.Campaign(ctx, args[1])
				if err != nil {
					return err
				}
				defer l.Release() //nolint:errcheck // fn reports a loss while it ran
				return fn(ctx, l)
			})
			switch preempted := errors.Is(err, dsync.ErrPreempted); {
			case preempted && ctx.Err() != nil:
				return ctx.Err()
			case preempted:
				say(err.Error() + ": another candidate has a higher priority; campaigning again")
			case errors.Is(err, dsync.ErrLost) && ctx.Err() == nil:
				say(err.Error() + "; campaigning again")
			default:
				return err
			}
		}
	})
	return cmd
}
