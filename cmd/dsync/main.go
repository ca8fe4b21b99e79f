// Dsync is flock for a fleet, and a window on who holds what. It runs a command
// under a lock in any of dsync's stores, gives it a fencing token, and stops it if
// the lock is lost. Run "dsync --help" for the rest.
package main

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"runtime/debug"
	"strings"
	"time"

	"github.com/adrg/xdg"
	"github.com/spf13/cobra"
	"go.uber.org/zap"

	"github.com/dsync-go/dsync"
	_ "github.com/dsync-go/dsync/backend/all"
	"github.com/dsync-go/dsync/backend/sqlite"
)

// An app is one invocation.
type app struct {
	store, namespace string
	ttl              time.Duration

	owner   string
	signals *relay
	granted time.Duration // the TTL that leases can count on, once it is known
}

func main() {
	host, _ := os.Hostname() // the pid alone will do
	ctx, signals := newRelay()
	startReaping()
	a := &app{owner: fmt.Sprintf("%s:%d", host, os.Getpid()), signals: signals}
	os.Exit(report(a.root().ExecuteContext(ctx)))
}

func (a *app) root() *cobra.Command {
	root := &cobra.Command{
		Use:   "dsync",
		Short: "Run commands under locks that span machines, and see who holds them",
		Long: `Run commands under locks that span machines, and see who holds them.

Stores: redis:// rediss:// valkey:// valkeys:// redlock:// etcd:// zk://
postgres:// mysql:// mariadb:// sqlite:///abs/path.db

Exit codes: the command's own (128+n for signal n, 126 if it cannot be run, 127 if
it is not found), 75 busy, 69 store unavailable, 76 lock lost, 64 wrong usage.`,
		Example: `  export DSYNC_URL=redis://localhost:6379
  dsync run deploy -- ./deploy.sh
  dsync ls`,
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	if build, ok := debug.ReadBuildInfo(); ok {
		root.Version = cmp.Or(build.Main.Version, "(devel)")
	}
	flags := root.PersistentFlags()
	flags.StringVar(&a.store, "store", "", "`URL` of the store (default $DSYNC_URL, or else a SQLite file for this host)")
	flags.StringVar(&a.namespace, "namespace", "dsync", "`NAME` that keys are kept under")
	flags.DurationVar(&a.ttl, "ttl", 15*time.Second, "how long a lock outlives a crash")
	root.AddCommand(a.run(), a.elect(), a.leader(), a.ls(), a.inspect(), a.evict(), a.check())
	return root
}

// connected makes a command's body into its RunE.
func (a *app) connected(body func(ctx context.Context, c *dsync.Client, args []string) error) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		ctx := cmd.Context()
		url, err := a.url(cmd)
		if err != nil {
			return classify(ctx, err)
		}
		c, err := dsync.Open(ctx, url, dsync.WithNamespace(a.namespace), dsync.WithTTL(a.ttl), dsync.WithOwner(a.owner), dsync.WithLogger(zap.NewNop()))
		if err != nil {
			return classify(ctx, err)
		}
		defer c.Close()
		return classify(ctx, body(ctx, c, args))
	}
}

func (a *app) url(cmd *cobra.Command) (string, error) {
	if cmd.Flags().Changed("store") {
		return a.store, nil // even if empty: a script's unset variable must not mean this host only
	}
	if url := os.Getenv("DSYNC_URL"); strings.TrimSpace(url) != "" {
		return url, nil
	}
	file, err := xdg.StateFile("dsync/locks.db")
	if err == nil {
		say("using " + file + ", which covers this host only; set --store or DSYNC_URL to share locks")
	}
	return sqlite.URL(file), err
}

// takes checks that there are from least to most arguments.
func takes(least, most int) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		if len(args) < least || len(args) > most {
			return usage(cmd)
		}
		return nil
	}
}

func usage(cmd *cobra.Command) error { return fmt.Errorf("usage: dsync %s", cmd.Use) }
