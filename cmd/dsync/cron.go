package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"
	_ "time/tzdata" // for images that have no zone files

	"github.com/spf13/cobra"
	"go.uber.org/zap"

	"github.com/dsync-go/dsync"
	"github.com/dsync-go/dsync/cron"
	"github.com/dsync-go/dsync/internal/job"
)

// A cronJob is one "dsync cron".
type cronJob struct {
	app                     *app
	catchUp, pause, maxHold time.Duration
	retries                 integer
	argv                    []string
	log                     *cronLog
}

func (a *app) cron() *cobra.Command {
	j := &cronJob{app: a, catchUp: time.Minute, pause: 10 * time.Second}
	cmd := &cobra.Command{
		Use:   "cron SPEC KEY -- CMD [ARG...]",
		Short: "Run a command on a schedule, once across the fleet",
		Long: `Run a command at each due time of a schedule, on one of the replicas that run this line.

SPEC is five crontab fields in quotes, or a word such as @daily or '@every 10m'. The
command runs as under "dsync run", and also gets the due time in DSYNC_DUE. Any exit
code but 0 is a failed try. "dsync job KEY" shows the last one.

On SIGTERM, dsync passes the signal on, waits for the command and exits. Unless the
command exits 0, another replica then takes the run over, as it does after a crash.
So the command must be safe to repeat.`,
		Example: `  dsync cron '*/5 * * * *' sync -- ./sync.sh
  dsync cron --tz Europe/Berlin --catch-up 6h '30 2 * * *' backup -- ./backup.sh
  dsync cron --retries 3 --retry-pause 1m --max-hold 10m @hourly report -- ./report.sh`,
	}
	flags := cmd.Flags()
	tz := flags.String("tz", "UTC", "time `ZONE` of the schedule, unless SPEC starts with CRON_TZ=")
	flags.Var((*duration)(&j.catchUp), "catch-up", "skip a due time that no replica has started after this long")
	flags.Var(&j.retries, "retries", "try a due time up to `N` more times after a failure")
	flags.Var((*duration)(&j.pause), "retry-pause", "time from a failure to the next try")
	flags.Var((*duration)(&j.maxHold), "max-hold", "stop the command and fail the try after this long (default: no limit)")
	a.grace.addTo(cmd)
	cmd.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error { return adviseDash(cmd, 2, err) })
	cmd.Args = func(cmd *cobra.Command, args []string) error {
		switch n := cmd.ArgsLenAtDash(); {
		case n > 2:
			return fmt.Errorf("there are %d arguments before --, where SPEC and KEY belong; put the schedule in quotes, as in '*/5 * * * *', or the shell splits it and expands each *", n)
		case n < 2:
			return adviseDash(cmd, 2, usage(cmd))
		case j.catchUp < 0 || j.pause < 0:
			return errors.New("--catch-up and --retry-pause must not be negative")
		case j.retries < 0 || j.retries > job.MaxRetries:
			return fmt.Errorf("--retries must be from 0 to %d", job.MaxRetries)
		case flags.Changed("retry-pause") && !flags.Changed("retries"):
			return errors.New("--retry-pause needs --retries")
		case flags.Changed("max-hold") && j.maxHold <= 0:
			return errors.New("--max-hold must be positive")
		}
		zone, err := loadZone(*tz)
		if err != nil {
			return err
		}
		schedule, err := cron.Parse(args[0], zone)
		if err != nil {
			if _, keyErr := cron.Parse(args[1], zone); keyErr == nil {
				return fmt.Errorf("%q is not a schedule, but %q is; put the schedule before the key", args[0], args[1])
			}
			return err
		}
		j.argv, j.log = args[2:], newCronLog(args[1], schedule, schedule.Location())
		a.log = zap.New(libraryLog{zap.ErrorLevel, j.log})
		return a.takesCommand(2)(cmd, args)
	}
	cmd.RunE = a.connected(j.run)
	return cmd
}

// loadZone reads the value of --tz.
func loadZone(name string) (*time.Location, error) {
	if name = strings.TrimSpace(name); strings.EqualFold(name, "UTC") {
		return time.UTC, nil
	}
	zone, err := time.LoadLocation(name)
	if err != nil || name == "" || zone == time.Local { // replicas may differ in their local zones
		return nil, fmt.Errorf("--tz: unknown time zone %q; use a name such as Europe/Berlin or UTC", name)
	}
	return zone, nil
}

func (j *cronJob) run(ctx context.Context, c *dsync.Client, args []string) error {
	if err := j.app.checkGrace(ctx, c); err != nil {
		return err
	}
	key := args[1]
	scheduled := dsync.NewJob(c, key, j.log, dsync.WithCatchUp(j.catchUp), dsync.WithJobRetries(int(j.retries), j.pause), dsync.WithMaxHold(j.maxHold))

	var follower sync.WaitGroup
	defer follower.Wait()
	following, stop := context.WithCancel(ctx)
	defer stop()
	follower.Go(func() { j.log.follow(following, scheduled, j.app.owner) })

	var stopped bool // a signal has told dsync to end during a try
	var outcome error
	err := scheduled.Run(ctx, func(_ context.Context, due time.Time, l *dsync.Lease) error {
		outcome = j.try(ctx, key, due, l)
		stopped = ctx.Err() != nil
		return outcome
	})
	if stopped {
		return outcome
	}
	return err
}

// try runs the command once, and logs what the job will make of the result.
func (j *cronJob) try(ctx context.Context, key string, due time.Time, l *dsync.Lease) error {
	j.log.run(due, "has started with token "+l.Token().String())
	began := time.Now()
	err := cmp.Or(j.app.runChild(ctx, key, l, j.argv, "DSYNC_DUE="+due.UTC().Format(time.RFC3339Nano)))
	took := brief(rounded(time.Since(began)))
	switch {
	case err == nil:
		j.log.run(due, "has succeeded after "+took)
	case errors.Is(err, dsync.ErrMaxHold):
		j.log.run(due, "has failed: it was stopped after --max-hold "+brief(j.maxHold)+j.retryNote())
	case errors.Is(err, dsync.ErrLost) || ctx.Err() != nil:
		j.log.run(due, fmt.Sprintf("was cut short after %s, and is left to be taken over: %v", took, err))
	default:
		j.log.run(due, fmt.Sprintf("has failed after %s: %v%s", took, err, j.retryNote()))
	}
	return err
}

// retryNote says what follows a failure. It cannot count the tries, because other replicas make some.
func (j *cronJob) retryNote() string {
	if j.retries == 0 {
		return ""
	}
	return "; it will be retried in " + brief(j.pause) + ", unless its retries are spent or the next due time comes first"
}
