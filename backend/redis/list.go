package redis

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net"
	"slices"
	"strconv"
	"strings"

	"github.com/redis/rueidis"

	"github.com/dsync-go/dsync/backend"
)

func (s *session) Queue(ctx context.Context, key string) ([]backend.Entry, error) {
	reply, err := s.eval(ctx, listScript, s.hash(key), "all")
	if err != nil {
		return nil, err
	}
	texts, err := reply.AsStrSlice()
	if err != nil {
		return nil, errReply
	}
	queue := make([]backend.Entry, len(texts))
	for i, text := range texts {
		if queue[i], err = decode(text); err != nil {
			return nil, err
		}
	}
	slices.SortFunc(queue, func(a, b backend.Entry) int { return cmp.Compare(a.Seq, b.Seq) })
	return queue, nil
}

func (s *session) Keys(ctx context.Context, prefix string) ([]string, error) {
	nodes, err := s.primaries(ctx)
	if err != nil {
		return nil, err
	}
	var runs []*run
	for _, node := range nodes {
		for page, more := (rueidis.ScanEntry{}), true; more; more = page.Cursor != 0 {
			reply, err := s.do(ctx, node, node.B().Scan().Cursor(page.Cursor).Match(s.pattern(prefix)).Count(1000).Build())
			if err == nil {
				page, err = reply.AsScanEntry()
			}
			if err != nil {
				return nil, err
			}
			for _, hash := range page.Elements {
				runs = append(runs, &run{key: hash, args: []string{"count"}})
			}
		}
	}
	// A hash outlives its claims, to remember the last sequence number.
	if err := s.evalAll(ctx, listScript, runs); err != nil {
		return nil, err
	}
	var keys []string
	for _, r := range runs {
		switch err := readFound(r.reply, r.err); {
		case err == nil:
			keys = append(keys, s.key(r.key))
		case !errors.Is(err, backend.ErrGone):
			return nil, fmt.Errorf("reading %q: %w", r.key, err)
		}
	}
	return keys, nil
}

// primaries returns a client for each server that takes writes.
func (b *Backend) primaries(ctx context.Context) ([]rueidis.Client, error) {
	if !b.cluster {
		return []rueidis.Client{b.client}, nil
	}
	reply, err := b.do(ctx, b.client, b.client.B().ClusterSlots().Build())
	if err != nil {
		return nil, err
	}
	ranges, _ := reply.ToArray()
	nodes, byAddr := b.client.Nodes(), make(map[string]rueidis.Client)
	for _, r := range ranges { // first slot, last slot, then the primary's host and port
		fields, _ := r.ToArray()
		if len(fields) < 3 {
			return nil, errReply
		}
		primary, _ := fields[2].ToArray()
		if len(primary) < 2 {
			return nil, errReply
		}
		host, _ := primary[0].ToString()
		port, _ := primary[1].AsInt64()
		addr := net.JoinHostPort(host, strconv.FormatInt(port, 10))
		if byAddr[addr] = nodes[addr]; nodes[addr] == nil {
			return slices.Collect(maps.Values(nodes)), nil // known by another name: ask them all
		}
	}
	return slices.Collect(maps.Values(byAddr)), nil
}

func (s *session) Describe(ctx context.Context) (backend.Info, error) {
	info := backend.Info{Store: "Redis", Guarantees: []string{
		"Exclusion, first-in first-out order and rising tokens hold while the server keeps its data.",
		"A failover, an eviction or a restart without persistence can forget a holder, which is told at its next renewal.",
		"Tokens rise even then, unless the new server's clock is behind the last token.",
	}}
	nodes, err := s.primaries(ctx)
	if err != nil {
		return info, err
	}
	for _, node := range nodes {
		reply, err := s.do(ctx, node, node.B().Info().Build())
		if backend.IsPermanent(err) {
			continue // the user may not ask
		} else if err != nil {
			return info, err
		}
		text, _ := reply.ToString()
		fields := make(map[string]string)
		for line := range strings.Lines(text) {
			name, value, _ := strings.Cut(strings.TrimSpace(line), ":")
			fields[name] = value
		}
		info.Version = fields["redis_version"]
		if version, ok := fields["valkey_version"]; ok {
			info.Store, info.Version = "Valkey", version
		}
		if policy := fields["maxmemory_policy"]; policy != "" && policy != "noeviction" {
			info.Warnings = append(info.Warnings,
				fmt.Sprintf("maxmemory-policy is %s, which can delete a held lock: set it to noeviction.", policy))
		}
	}
	slices.Sort(info.Warnings)
	info.Warnings = slices.Compact(info.Warnings)
	return info, nil
}
