package main

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"github.com/dsync-go/dsync"
	"github.com/dsync-go/dsync/internal/group"
	"github.com/dsync-go/dsync/internal/shard"
)

// A shardRow is a shard as it is printed. A vacant one has no owner and no token.
type shardRow struct {
	Shard int         `json:"shard"`
	State string      `json:"state"`
	Owner string      `json:"owner,omitempty"`
	Token dsync.Token `json:"token,omitzero"`
}

func (a *app) shards() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "shards KEY",
		Short: "Show the owner of each shard",
		Long: `Show the owner of each of a program's Shards.

The number of shards is the oldest worker's, unless --count gives it. The shards are
read one by one, and so not at the same instant.

A worker that owns no shard is not shown. "dsync ls dsync.shards/" lists every worker,
and the keys that logs, inspect and evict use for shards.`,
		Example: "  dsync shards orders\n  dsync shards --watch orders\n  dsync shards --count 32 --json orders",
	}
	count := cmd.Flags().IntP("count", "n", 0, "show `N` shards (default: as many as the workers have)")
	cmd.Args = func(cmd *cobra.Command, args []string) error {
		if cmd.Flags().Changed("count") && (*count < 1 || *count > shard.Max) {
			return fmt.Errorf("--count must be from 1 to %d", shard.Max)
		}
		return takes(1, 1)(cmd, args)
	}
	return addListing(a, cmd, printShards, func(ctx context.Context, c *dsync.Client, key string) ([]shardRow, string, error) {
		theirs, err := workersCount(ctx, c, key)
		if err != nil {
			return nil, "", err
		}
		n := cmp.Or(*count, theirs)
		owners, err := dsync.NewShards(c, key, max(n, 1)).Owners(ctx) // with no shards, it still checks the key
		if err != nil {
			return nil, "", err
		}
		rows := make([]shardRow, n)
		for i := range rows {
			rows[i] = shardRow{i, "held", owners[i].Owner, owners[i].Token}
			if owners[i] == (dsync.Member{}) {
				rows[i].State = "vacant"
			}
		}
		switch {
		case theirs == 0:
			return rows, fmt.Sprintf("the shards of key %q have no worker in %s", key, a.place), nil
		case theirs != n:
			return rows, fmt.Sprintf("the workers have %d shards, not %d", theirs, n), nil
		}
		return rows, "", nil
	})
}

// workersCount returns the number of shards that the workers on key go by, or 0 if there
// is no worker.
func workersCount(ctx context.Context, c *dsync.Client, key string) (int, error) {
	members, err := dsync.NewGroup(c, shard.GroupKey(key)).Members(ctx)
	workers := make([]group.Member, len(members))
	for i, m := range members {
		workers[i].Value = m.Value
	}
	return shard.Count(workers), err
}

// shardsHint says where the claims of key are if it has the workers of Shards, or returns "".
func shardsHint(ctx context.Context, c *dsync.Client, key string) string {
	if n, err := workersCount(ctx, c, key); err != nil || n == 0 {
		return ""
	}
	return fmt.Sprintf(`key %q names Shards, whose claims have keys of their own; "dsync ls %s" lists them`, key, strings.TrimSuffix(shard.Key(key, 0), "0"))
}

func printShards(out io.Writer, rows []shardRow) error {
	w := newTable(out)
	fmt.Fprintln(w, "SHARD\tSTATE\tOWNER\tTOKEN")
	for _, r := range rows {
		owner, token := "-", "-"
		if r.Token != 0 {
			owner, token = escape(r.Owner), r.Token.String()
		}
		fmt.Fprintf(w, "%d\t%s\t%s\t%s\n", r.Shard, r.State, owner, token)
	}
	return w.Flush()
}
