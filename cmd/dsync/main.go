// Dsync is flock for a fleet, and a window on who holds what. It runs a command
// under a lock in any of dsync's stores, gives it a fencing token, and stops it if
// the lock is lost. Run "dsync --help" for the rest.
package main

import (
	"cmp"
	"fmt"
	"os"
	"runtime/debug"
	"time"

	"github.com/spf13/cobra"
	"go.uber.org/zap"
)

// An app is one invocation.
type app struct {
	store, namespace string
	ttl              time.Duration
	grace            grace
	stopTimeout      time.Duration // from SIGTERM to SIGKILL after a preemption

	owner   string
	log     *zap.Logger // for the library
	signals *relay
	losses  lossWatch
	place   string        // the namespace and the store, as messages name them
	granted time.Duration // the TTL that leases can count on, once it is known
}

func main() {
	host, _ := os.Hostname() // the pid alone will do
	ctx, signals := newRelay()
	startReaping()
	a := &app{ttl: 15 * time.Second, owner: fmt.Sprintf("%s:%d", host, os.Getpid()), log: zap.NewNop(), signals: signals}
	cmd, err := a.root().ExecuteContextC(ctx)
	os.Exit(report(err, cmd.CommandPath()))
}

func (a *app) root() *cobra.Command {
	root := &cobra.Command{
		Use:   "dsync",
		Short: "Run commands under locks that span machines, and see who holds them",
		Long: `Run commands under locks that span machines, and see who holds them.

Stores: redis:// rediss:// valkey:// valkeys:// redlock:// etcd:// zk://
postgres:// mysql:// mariadb:// kubernetes:// sqlite:///abs/path.db

Exit codes: the command's own (128+n for signal n, 126 if it cannot be run, 127 if
it is not found), 75 busy or over the rate, 69 store unavailable, 76 lock lost,
64 wrong usage.`,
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
	flags.StringVar(&a.namespace, "namespace", "", "`NAME` that keys are kept under (default $DSYNC_NAMESPACE, or else \"dsync\")")
	flags.Var((*duration)(&a.ttl), "ttl", "how long a lock outlives a crash")
	root.AddCommand(a.run(), a.cron(), a.job(), a.elect(), a.leader(), a.members(), a.shards(), a.ls(), a.inspect(), a.evict(), a.rate(), a.check())
	return root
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

func usage(cmd *cobra.Command) error {
	return fmt.Errorf("usage: %s %s", cmd.Parent().CommandPath(), cmd.Use)
}
