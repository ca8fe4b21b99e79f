package goredissuite_test

import (
	"errors"
	"testing"

	"github.com/redis/go-redis/v9"
	"github.com/redis/rueidis"

	"github.com/dsync-go/dsync"
	"github.com/dsync-go/dsync/fence/goredisfence"
	"github.com/dsync-go/dsync/fence/redisfence"
	"github.com/dsync-go/dsync/internal/storetest"
	"github.com/dsync-go/dsync/internal/testserver/testredis"
)

func TestFence(t *testing.T) {
	t.Parallel()
	server, cluster := testredis.Start(t), testredis.StartCluster(t)
	for _, addrs := range [][]string{{server.Addr}, cluster.Addrs()} {
		other, err := rueidis.NewClient(rueidis.ClientOption{InitAddress: addrs})
		storetest.Check(t, err)
		t.Cleanup(other.Close)
		client := connect(t, redis.UniversalOptions{Addrs: addrs, RouteRandomly: true})
		ctx, f := t.Context(), goredisfence.New(client)

		// A user of rueidis overtakes the token after its check.
		_, err = f.Do(ctx, "{r}fence", 1, func(tx redis.Pipeliner) error {
			tx.Set(ctx, "{r}data", "stale", 0)
			return redisfence.New(other).Raise(ctx, "{r}fence", 2)
		})
		if !errors.Is(err, dsync.ErrStaleToken) || !client.SetNX(ctx, "{r}data", "text", 0).Val() {
			t.Errorf("Do returned %v, or wrote", err)
		}
		if err := f.Check(ctx, "{r}fence", 1); !errors.Is(err, dsync.ErrStaleToken) {
			t.Errorf("Check returned %v", err)
		}

		_, err = f.Do(ctx, "{r}fence", 2, func(tx redis.Pipeliner) error {
			tx.Del(ctx, "{r}data")
			_, err := tx.Exec(ctx)
			return err
		})
		if !errors.Is(err, dsync.ErrInvalid) {
			t.Errorf("an Exec inside Do gave %v", err)
		}

		// A missing key is no error, and hides none.
		for _, increment := range []string{"{r}count", "{r}data"} {
			cmds, err := f.Do(ctx, "{r}fence", 2, func(tx redis.Pipeliner) error {
				tx.Get(ctx, "{r}missing")
				return tx.Incr(ctx, increment).Err()
			})
			if len(cmds) != 2 || (err != nil) != (increment == "{r}data") {
				t.Errorf("incrementing %s gave %v, %v", increment, cmds, err)
			}
		}
	}

	ring := redis.NewRing(&redis.RingOptions{Addrs: map[string]string{"a": server.Addr}})
	defer ring.Close()
	if err := goredisfence.New(ring).Raise(t.Context(), "fence", 1); !errors.Is(err, dsync.ErrInvalid) {
		t.Errorf("a Ring gives %v", err)
	}
}
