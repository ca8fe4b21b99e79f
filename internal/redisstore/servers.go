package redisstore

import (
	"context"
	"fmt"
	"slices"
)

// Keys returns the keys that start with prefix and have a live claim. A hash
// outlives its claims, to remember the last sequence number. So Keys calls list
// with args on each hash, and asks occupied about the reply.
func (c *Conn) Keys(ctx context.Context, names Names, prefix string, list Script, args []string, occupied func(Reply) bool) (keys []string, _ error) {
	hashes, err := c.scan(ctx, names.pattern(prefix))
	if err != nil {
		return nil, err
	}
	slices.Sort(hashes)
	var runs []Run
	for _, hash := range slices.Compact(hashes) {
		runs = append(runs, Run{Key: hash, Args: args})
	}
	if err := c.EvalAll(ctx, list, runs); err != nil {
		return nil, err
	}
	for _, r := range runs {
		if r.Err != nil {
			return nil, fmt.Errorf("reading %q: %w", r.Key, r.Err)
		}
		if occupied(r.Reply) {
			keys = append(keys, names.Key(r.Key))
		}
	}
	return keys, nil
}

// scan returns the Redis keys that match pattern. It may repeat some.
func (c *Conn) scan(ctx context.Context, pattern string) (keys []string, _ error) {
	servers, err := c.primaries(ctx)
	if err != nil {
		return nil, err
	}
	for _, server := range servers {
		for cursor, more := "0", true; more; more = cursor != "0" {
			page, err := c.Do(ctx, Command{Words: []string{"SCAN", cursor, "MATCH", pattern, "COUNT", "1000"}, Server: server})
			if err != nil {
				return nil, err
			} else if len(page.Items) != 2 {
				return nil, errReply
			}
			cursor, keys = page.Items[0].Text, append(keys, page.Items[1].Texts()...)
		}
	}
	return keys, nil
}

// primaries returns a [Command.Server] for each server that takes writes.
func (c *Conn) primaries(ctx context.Context) ([]string, error) {
	if !c.cluster {
		return []string{""}, nil
	}
	servers, err := c.client.Primaries(ctx)
	return servers, Classify(err)
}
