package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/adrg/xdg"
	"github.com/spf13/cobra"

	"github.com/dsync-go/dsync"
	_ "github.com/dsync-go/dsync/backend/all"
	"github.com/dsync-go/dsync/backend/sqlite"
	"github.com/dsync-go/dsync/internal/backendkit"
)

const namespaceVariable = "DSYNC_NAMESPACE"

// connected makes a command's body into its RunE.
func (a *app) connected(body func(ctx context.Context, c *dsync.Client, args []string) error) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		ctx := cmd.Context()
		c, err := a.open(cmd)
		if err != nil {
			return classify(ctx, err)
		}
		defer c.Close()
		err = body(ctx, c, args)
		if errors.Is(err, dsync.ErrNoLeader) || errors.Is(err, dsync.ErrStaleToken) { // the namespace may be mistyped
			err = fmt.Errorf("%w, in %s", err, a.place)
		}
		return classify(ctx, err)
	}
}

func (a *app) open(cmd *cobra.Command) (*dsync.Client, error) {
	url, err := a.url(cmd)
	if err != nil {
		return nil, err
	}
	namespace, inherited := a.namespace, !cmd.Flags().Changed("namespace")
	if inherited {
		namespace = cmp.Or(strings.TrimSpace(os.Getenv(namespaceVariable)), "dsync")
	}
	a.place = fmt.Sprintf("namespace %q of %s", namespace, storeName(url))
	c, err := dsync.Open(cmd.Context(), url, dsync.WithNamespace(namespace), dsync.WithTTL(a.ttl), dsync.WithOwner(a.owner),
		dsync.WithOnLost(a.losses.report), dsync.WithLogger(a.log))
	if inherited && errors.Is(err, dsync.ErrInvalid) && strings.Contains(err.Error(), ": namespace ") {
		err = fmt.Errorf("%w; it comes from %s", err, namespaceVariable)
	}
	return c, err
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

// storeName leaves out the user and the options, which may hold a password.
func storeName(url string) string {
	scheme, rest, _ := strings.Cut(strings.TrimSpace(url), ":")
	var address string
	if strings.EqualFold(scheme, "sqlite") {
		address = "/" + strings.TrimLeft(rest, "/")
	} else if parts, err := backendkit.SplitURL(scheme + ":" + rest); err == nil {
		address = parts.Hosts + parts.Path
	}
	return strings.TrimSuffix(fmt.Sprintf("the %s store at %s", scheme, address), " at ")
}
