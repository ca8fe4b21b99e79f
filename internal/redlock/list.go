package redlock

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/dsync-go/dsync/backend"
	"github.com/dsync-go/dsync/internal/backendkit"
	"github.com/dsync-go/dsync/internal/redisstore"
)

func never[T any]([]T) bool { return false }

// agreed returns the items that a majority may have.
func (s *session) agreed(lists [][]string) (items []string) {
	counts := make(map[string]int)
	for _, item := range slices.Concat(lists...) {
		counts[item]++
	}
	for item, n := range counts {
		if s.possible(n, len(lists)) {
			items = append(items, item)
		}
	}
	return items
}

func (s *session) Queue(ctx context.Context, key string) ([]backend.Entry, error) {
	return s.list(ctx, key, s.delay)
}

// list returns the granted claims on key. It ignores an empty answer from a
// server that started less than delay ms ago.
func (s *session) list(ctx context.Context, key, delay string) ([]backend.Entry, error) {
	replies, err := poll(ctx, s, nil, hurried, func(ctx context.Context, server *redisstore.Conn) (redisstore.Reply, error) {
		reply, err := server.Eval(ctx, listScript, s.names.Of(key), delay)
		if err != nil && key == pingKey {
			err = server.Explain(ctx, err)
		}
		return reply, err
	}, never)
	if err != nil {
		return nil, err
	}
	left := make(map[string][]int64) // for each claim, the ms until each of its votes expires
	for _, reply := range replies {
		for i := 1; i < len(reply.Items); i += 2 {
			text := reply.Items[i-1].Text
			left[text] = append(left[text], reply.Items[i].Int)
		}
	}
	var queue []backend.Entry
	for text, votes := range left {
		if !s.possible(len(votes), len(replies)) {
			continue
		}
		e, err := decode(text)
		if err != nil {
			return nil, err
		}
		slices.Sort(votes) // the claim lasts for as long as a majority of them
		e.Expires = time.Now().Add(time.Duration(votes[max(len(votes)-s.majority(), 0)]) * time.Millisecond)
		queue = append(queue, e)
	}
	// If a server is silent, claims may conflict. The later one is then the holder.
	slices.SortFunc(queue, func(a, b backend.Entry) int { return cmp.Compare(b.Seq, a.Seq) })
	queue = queue[:backend.Granted(queue)]
	slices.Reverse(queue)
	return queue, nil
}

// decode reads an item of lua/list.lua's reply.
func decode(text string) (backend.Entry, error) {
	if parts := strings.SplitN(text, " ", 4); len(parts) == 4 {
		e, ok := backendkit.ParseEntry("1", "1", 10, parts[2], parts[3])
		if seq, err := strconv.ParseInt(parts[0], 10, 64); ok && err == nil {
			e.Seq, e.Since = seq, time.UnixMicro(seq)
			if parts[1] == "s" {
				e.Limit = backend.Unlimited
			}
			return e, nil
		}
	}
	return backend.Entry{}, backend.Permanent(fmt.Errorf("a server holds %.80q, which is not a vote", text))
}

func (s *session) Keys(ctx context.Context, prefix string) ([]string, error) {
	lists, err := poll(ctx, s, nil, hurried, func(ctx context.Context, server *redisstore.Conn) ([]string, error) {
		if _, err := server.Eval(ctx, listScript, s.names.Of(pingKey), s.delay); err != nil { // it may have to abstain
			return nil, err
		}
		return server.Keys(ctx, s.names, prefix, listScript, nil, func(reply redisstore.Reply) bool { return len(reply.Items) > 0 })
	}, never)
	return s.agreed(lists), err
}

func (s *session) Describe(ctx context.Context) (backend.Info, error) {
	var seen sync.Map // the servers' run IDs
	infos, err := poll(ctx, s, nil, hurried, func(ctx context.Context, server *redisstore.Conn) (backend.Info, error) {
		return server.Describe(ctx, func(settings redisstore.Settings) []string { return s.warnings(settings, &seen) })
	}, never)
	if err != nil {
		return backend.Info{}, err
	}
	info := backend.Info{Store: "Redlock on " + infos[0].Store, Version: infos[0].Version, Guarantees: []string{
		"Exclusion and rising tokens hold through the loss or restart of any minority of servers.",
		"After a restart that loses data, tokens rise only if the servers' clocks are within a TTL of each other.",
		"There is no first-in first-out order, so writers can starve.",
		"Counted semaphores, rates and run-once jobs are not supported.",
	}}
	for _, one := range infos {
		info.Warnings = append(info.Warnings, one.Warnings...)
	}
	if silent := len(s.servers) - len(infos); silent > 0 {
		info.Warnings = append(info.Warnings, fmt.Sprintf("%d of %d servers do not answer: bring them back.", silent, len(s.servers)))
	}
	info.Warnings = slices.Compact(slices.Sorted(slices.Values(info.Warnings)))
	return info, nil
}

// warnings returns the ways in which one server can undo a majority.
func (s *session) warnings(server redisstore.Settings, seen *sync.Map) (warnings []string) {
	if how := server.Forgets(); how != "" && s.store.RestartDelay >= 0 && s.store.RestartDelay < s.cfg.TTL {
		warnings = append(warnings, how+", or make restart_delay at least the TTL.")
	}
	if n, _ := server.Replicas(); n > 0 || server["role"] == "slave" {
		warnings = append(warnings, "A server takes part in replication, and a promoted replica can lack votes without having restarted: use servers that have no replicas.")
	}
	if _, twice := seen.LoadOrStore(server["run_id"], nil); twice && server["run_id"] != "" {
		warnings = append(warnings, "Two of the addresses lead to the same server, which so has two votes: give each server once.")
	}
	return warnings
}
