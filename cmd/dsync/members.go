package main

import (
	"context"
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/dsync-go/dsync"
)

// A memberRow is a member of a group as it is printed.
type memberRow struct {
	Owner string      `json:"owner"`
	Token dsync.Token `json:"token"`
	Value string      `json:"value"`
}

func (a *app) members() *cobra.Command {
	return addListing(a, &cobra.Command{
		Use:   "members KEY",
		Short: "List the members of a group, oldest first",
		Long: `List the members of a program's Group, oldest first.

A member that has crashed stays on the list for about one TTL. For the workers of
Shards, use "dsync shards".`,
		Example: "  dsync members web\n  dsync members --watch web\n  dsync members --json web",
		Args:    takes(1, 1),
	}, printMembers, func(ctx context.Context, c *dsync.Client, key string) (rows []memberRow, hint string, _ error) {
		members, err := dsync.NewGroup(c, key).Members(ctx)
		if err != nil {
			return nil, "", err
		}
		if len(members) == 0 {
			return []memberRow{}, fmt.Sprintf(`group %q has no member in %s; for the workers of Shards, use "dsync shards"`, key, a.place), nil
		}
		for _, m := range members {
			rows = append(rows, memberRow{m.Owner, m.Token, m.Value})
		}
		return rows, "", nil
	})
}

func printMembers(out io.Writer, rows []memberRow) error {
	w := newTable(out)
	fmt.Fprintln(w, "OWNER\tTOKEN\tVALUE")
	for _, r := range rows {
		fmt.Fprintf(w, "%s\t%d\t%s\n", escape(r.Owner), r.Token, escape(r.Value))
	}
	return w.Flush()
}
