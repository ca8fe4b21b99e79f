package goredis

import (
	"context"
	"errors"

	"github.com/redis/go-redis/v9"

	"github.com/dsync-go/dsync/internal/redisstore"
)

// exchange translates commands for go-redis, sends them, and translates the replies.
func exchange(ctx context.Context, client *redis.Client, cmds []redisstore.Command) []redisstore.Result {
	pipe, sent := client.Pipeline(), make([]*redis.Cmd, len(cmds))
	for i, cmd := range cmds {
		args := make([]any, len(cmd.Words))
		args[0] = cmd.Words[0]
		for j := 1; j < len(args); j++ {
			args[j] = &cmd.Words[j] // a pointer costs no allocation
		}
		sent[i] = pipe.Do(ctx, args...)
	}
	_, first := pipe.Exec(ctx)
	results := make([]redisstore.Result, len(cmds))
	for i, cmd := range sent {
		value, err := cmd.Result()
		if value == nil && err == nil { // it was never sent, because the connection was refused
			err = first
		}
		if !errors.Is(err, redis.Nil) {
			results[i] = redisstore.Result{Value: reply(value), Err: translate(err)}
		}
	}
	return results
}

func translate(err error) error {
	if refusal, ok := errors.AsType[redis.Error](err); ok {
		return redisstore.Refusal{Err: refusal}
	}
	return err
}

// reply translates a value of RESP2, as go-redis gives it.
func reply(value any) (r redisstore.Reply) {
	switch value := value.(type) {
	case int64:
		r.Int, r.IsInt = value, true
	case string:
		r.Text = value
	case []any:
		r.Items = make([]redisstore.Reply, len(value))
		for i, item := range value {
			r.Items[i] = reply(item)
		}
	}
	return r
}
