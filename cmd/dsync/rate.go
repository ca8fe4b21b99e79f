package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/spf13/cobra"

	"github.com/dsync-go/dsync"
)

// rateFlags are --rate and --burst.
type rateFlags struct {
	pace  pace
	burst int
}

func (f *rateFlags) addTo(cmd *cobra.Command, meaning string) {
	cmd.Flags().Var(&f.pace, "rate", meaning+", as `N/PERIOD`: 100/1m, 10/s, 5/hour")
	cmd.Flags().IntVar(&f.burst, "burst", 1, "up to `N` may start together; 1 spaces them evenly")
}

// addCallersTo adds the flags to a command that must be told what a key's callers use.
func (f *rateFlags) addCallersTo(cmd *cobra.Command) {
	f.addTo(cmd, "the callers' rate")
	cmd.Flags().Lookup("burst").Usage = "the callers' burst of `N` tokens"
}

func (f *rateFlags) given() bool { return f.pace.n > 0 }

func (f *rateFlags) check(cmd *cobra.Command) error {
	switch {
	case cmd.Flags().Changed("burst") && !f.given():
		return errors.New("--burst needs --rate")
	case f.burst < 1:
		return errors.New("--burst must be positive")
	}
	return nil
}

func (f *rateFlags) rate() dsync.Rate {
	return dsync.Rate{N: f.pace.n, Per: f.pace.per, Burst: f.burst}
}

// explain says what a refusal means for these flags.
func (f *rateFlags) explain(refusal *dsync.RateError) error {
	var advice string
	if f.burst == 1 && f.pace.n > 1 {
		advice = fmt.Sprintf("; without --burst, runs start at least %s apart", brief(rounded(f.interval())))
	}
	return fmt.Errorf("rate exceeded: key %q at %s: retry after %v%s", refusal.Key, &f.pace, rounded(refusal.RetryAfter), advice)
}

// interval returns the time in which one token refills.
func (f *rateFlags) interval() time.Duration { return f.pace.per / time.Duration(f.pace.n) }

// takes checks for n arguments and a rate.
func (f *rateFlags) takes(n int) cobra.PositionalArgs {
	return cobra.MatchAll(takes(n, n), func(cmd *cobra.Command, _ []string) error {
		if !f.given() {
			return errors.New("give the --rate and --burst that the key's callers use, since the store does not keep them")
		}
		return f.check(cmd)
	})
}

func (a *app) rate() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "rate status|reset|pause KEY",
		Short: "Show, reset or pause a key's rate",
		Long: `Show, reset or pause the rate of a Limiter, a Gate or "dsync run --rate".

The store keeps what was spent, and each caller brings its own rate. So status and
pause need the --rate and --burst that the key's callers use.`,
		Example: `  dsync rate status api/acme --rate 100/1m --burst 10
  dsync rate pause api/acme 30s --rate 100/1m --burst 10
  dsync rate reset api/acme`,
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(args) > 0 && (args[0] == "resume" || args[0] == "unpause") {
				return errors.New(`to end a pause, use "dsync rate reset"`)
			}
			return usage(cmd)
		},
		FParseErrWhitelist: cobra.FParseErrWhitelist{UnknownFlags: true}, // blame a mistyped command, and not its flags
	}
	cmd.AddCommand(a.rateStatus(), a.rateReset(), a.ratePause())
	return cmd
}

// A bucket is the status of a rate as it is printed.
type bucket struct {
	jsonKey
	Rate       string  `json:"rate"`
	Burst      int     `json:"burst"`
	Remaining  int     `json:"remaining"`
	RetryAfter float64 `json:"retry_after_seconds"`
	ResetAfter float64 `json:"reset_after_seconds"`
}

func (a *app) rateStatus() *cobra.Command {
	var f rateFlags
	cmd := &cobra.Command{
		Use:     "status KEY --rate N/PERIOD",
		Short:   "Show what is left of a rate, and spend nothing",
		Example: "  dsync rate status api/acme --rate 100/1m --burst 10",
		Args:    f.takes(1),
	}
	f.addCallersTo(cmd)
	asJSON := cmd.Flags().Bool("json", false, "print JSON")
	cmd.RunE = a.connected(func(ctx context.Context, c *dsync.Client, args []string) error {
		key, r := args[0], f.rate()
		status, err := dsync.NewLimiter(c, key, r).Status(ctx)
		if err != nil {
			return err
		}
		var next time.Duration
		if status.Remaining == 0 { // the first token comes back before the rest of the burst does
			next = max(0, status.ResetAfter-f.interval()*time.Duration(r.Burst-1))
		}
		if *asJSON {
			return printJSON(os.Stdout, bucket{newJSONKey(key), f.pace.String(), r.Burst, status.Remaining, seconds(next), seconds(status.ResetAfter)}, "  ")
		}
		w := newTable(os.Stdout)
		fmt.Fprintln(w, "KEY\tRATE\tBURST\tREMAINING\tNEXT-IN\tFULL-IN")
		fmt.Fprintf(w, "%s\t%s\t%d\t%d\t%v\t%v\n", escape(key), &f.pace, r.Burst, status.Remaining, rounded(next), rounded(status.ResetAfter))
		switch {
		case status.ResetAfter == 0:
			defer a.sayUnspent(key)
		case next > f.interval() && !cmd.Flags().Changed("burst"):
			defer say("--burst was not given, so this is for a burst of 1; callers with a greater one may be admitted sooner")
		}
		return w.Flush()
	})
	return cmd
}

func (a *app) rateReset() *cobra.Command {
	var f rateFlags
	cmd := &cobra.Command{
		Use:     "reset KEY",
		Short:   "Fill a rate's bucket, and end its debt or pause",
		Example: "  dsync rate reset api/acme",
		Args:    takes(1, 1),
		RunE: a.connected(func(ctx context.Context, c *dsync.Client, args []string) error {
			// Reset works alike at every rate. At a slow one, Status shows whatever was spent.
			limiter := dsync.NewLimiter(c, args[0], dsync.Rate{N: 1, Per: 365 * day})
			before, err := limiter.Status(ctx)
			if err == nil {
				err = limiter.Reset(ctx)
			}
			if err == nil && before.ResetAfter == 0 {
				a.sayUnspent(args[0])
			}
			return err
		}),
	}
	f.addTo(cmd, "ignored")                                                          // so that the same flags can be given to all three commands
	_ = errors.Join(cmd.Flags().MarkHidden("rate"), cmd.Flags().MarkHidden("burst")) // fails only for an unknown name
	return cmd
}

func (a *app) ratePause() *cobra.Command {
	var f rateFlags
	var length duration
	cmd := &cobra.Command{
		Use:   "pause KEY DURATION --rate N/PERIOD",
		Short: "Admit nobody for a while",
		Long: `Admit nobody for a while, not even callers that are already waiting. The bucket
then starts empty. Only "dsync rate reset" shortens a pause.

A --burst greater than the callers' own leaves them in debt by the difference, so
they stay locked out after the pause has ended.`,
		Example: "  dsync rate pause api/acme 30s --rate 100/1m --burst 10",
		Args: cobra.MatchAll(f.takes(2), func(_ *cobra.Command, args []string) error {
			if err := length.Set(args[1]); err != nil {
				return fmt.Errorf("cannot pause for %q: %w", args[1], err)
			}
			if length <= 0 {
				return errors.New(`a pause must be positive; to end one, use "dsync rate reset"`)
			}
			return nil
		}),
		RunE: a.connected(func(ctx context.Context, c *dsync.Client, args []string) error {
			err := dsync.NewLimiter(c, args[0], f.rate()).Pause(ctx, time.Duration(length))
			if err == nil {
				say(fmt.Sprintf("paused key %q in %s for at least %s, and emptied a burst of %d, which takes %s to refill",
					args[0], a.place, &length, f.burst, brief(rounded(f.interval()*time.Duration(f.burst)))))
			}
			return err
		}),
	}
	f.addCallersTo(cmd)
	return cmd
}

// sayUnspent points out that a mistyped key or namespace looks like a full bucket.
func (a *app) sayUnspent(key string) {
	say(fmt.Sprintf("nothing is spent of key %q in %s; a key that nobody uses looks the same", key, a.place))
}
