package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	"github.com/spf13/cobra"

	"github.com/dsync-go/dsync"
)

// A jobState says how the latest try of a job stands.
type jobState string

const (
	neverRan    jobState = "never-ran"
	running     jobState = "running"
	interrupted jobState = "interrupted" // it has not ended, and nobody holds the key
	succeeded   jobState = "succeeded"
	failed      jobState = "failed"
)

// A jobRow is the latest try of a job as it is printed.
type jobRow struct {
	jsonKey
	State   jobState  `json:"state"`
	Due     time.Time `json:"due,omitzero"`
	Started time.Time `json:"started,omitzero"`
	Ended   time.Time `json:"ended,omitzero"`
	Owner   string    `json:"owner,omitempty"`
	Err     string    `json:"error,omitempty"`
}

func (a *app) job() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "job KEY",
		Short: "Show a scheduled job's last run, with an exit code for monitors",
		Long: `Show the latest try of "dsync cron", or of a program's Job.

Exit codes: 0 it has succeeded or is running, 1 the job has never run, 2 it has failed
or was interrupted, 3 it started more than --max-age ago, 69 store unavailable.`,
		Example: "  dsync job backup\n  dsync job --max-age 25h --json backup",
	}
	var maxAge time.Duration
	asJSON := cmd.Flags().Bool("json", false, "print JSON")
	cmd.Flags().Var((*duration)(&maxAge), "max-age", "exit 3 if no run has started for this long (default: no limit)")
	cmd.Args = func(cmd *cobra.Command, args []string) error {
		if cmd.Flags().Changed("max-age") && maxAge <= 0 {
			return errors.New("--max-age must be positive")
		}
		return takes(1, 1)(cmd, args)
	}
	cmd.RunE = a.connected(func(ctx context.Context, c *dsync.Client, args []string) error {
		run, state, err := lastRun(ctx, c, args[0])
		if err != nil {
			return err
		}
		r := jobRow{newJSONKey(args[0]), state, run.Due, run.Started, run.Ended, run.Owner, run.Err}
		if *asJSON {
			err = printJSON(os.Stdout, r, "  ")
		} else {
			err = r.print(os.Stdout)
		}
		return cmp.Or(err, a.verdict(r, maxAge))
	})
	return cmd
}

// lastRun returns the latest try of the job on key.
func lastRun(ctx context.Context, c *dsync.Client, key string) (dsync.JobRun, jobState, error) {
	var unheld dsync.JobRun // is read again, since it may have ended just before its key was inspected
	for {
		run, err := dsync.NewJob(c, key, nil).Last(ctx)
		switch {
		case err != nil || run.Started.IsZero():
			return run, neverRan, err
		case run.Err != "":
			return run, failed, nil
		case !run.Ended.IsZero():
			return run, succeeded, nil
		case run == unheld:
			return run, interrupted, nil
		}
		if claims, err := c.Inspect(ctx, key); err != nil || len(claims) > 0 {
			return run, running, err
		}
		unheld = run
	}
}

// verdict returns the exit for a monitor, or nil if all is well.
func (a *app) verdict(r jobRow, maxAge time.Duration) error {
	switch age := time.Since(r.Started); {
	case r.State == neverRan:
		return exit{exitNothing, fmt.Errorf("job %q has never run in %s", r.Key, a.place)}
	case maxAge > 0 && age > maxAge:
		return exit{exitOld, fmt.Errorf("job %q: the last run started %s ago, which is more than --max-age %s", r.Key, brief(rounded(age)), brief(maxAge))}
	case r.State == failed:
		return exit{exitFailed, fmt.Errorf("job %q: the last run has failed: %s", r.Key, escape(r.Err))}
	case r.State == interrupted:
		return exit{exitFailed, fmt.Errorf("job %q: the last run was cut short, and no replica has taken it over", r.Key)}
	}
	return nil
}

func (r jobRow) print(out io.Writer) error {
	moment := func(t time.Time) string {
		if t.IsZero() {
			return "-"
		}
		return t.Format(time.RFC3339)
	}
	w := newTable(out)
	fmt.Fprintln(w, "KEY\tSTATE\tDUE\tSTARTED\tENDED\tOWNER\tERROR")
	fmt.Fprintf(w, "%s\t%s\t%s\t%s\t%s\t%s\t%s\n", escape(r.Key), r.State, moment(r.Due), moment(r.Started), moment(r.Ended),
		cmp.Or(escape(r.Owner), "-"), cmp.Or(escape(r.Err), "-"))
	return w.Flush()
}
