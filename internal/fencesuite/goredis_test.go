package fencesuite_test

import (
	"testing"

	"github.com/redis/go-redis/v9"

	"github.com/dsync-go/dsync"
	"github.com/dsync-go/dsync/fence/goredisfence"
)

func goredisAccount(t *testing.T, addr string) account {
	client := redis.NewClient(&redis.Options{Addr: addr})
	t.Cleanup(func() { client.Close() })
	f := goredisfence.New(client)
	return account{
		Fence: f,
		read: func(token dsync.Token) (int, error) {
			var balance *redis.StringCmd
			_, err := f.Do(t.Context(), resource, token, func(tx redis.Pipeliner) error {
				balance = tx.Get(t.Context(), "balance")
				return nil
			})
			if err != nil {
				return 0, err
			}
			return balance.Int()
		},
		write: func(token dsync.Token, n int) error {
			if token == 0 {
				return client.Set(t.Context(), "balance", n, 0).Err()
			}
			return errOf(f.Do(t.Context(), resource, token, func(tx redis.Pipeliner) error { return tx.Set(t.Context(), "balance", n, 0).Err() }))
		},
	}
}
