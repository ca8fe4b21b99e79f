package redisstore

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/dsync-go/dsync/backend"
)

func (s *session) Queue(ctx context.Context, key string) ([]backend.Entry, error) {
	reply, err := s.conn.Eval(ctx, listScript, s.queues.Of(key), "all")
	if err != nil {
		return nil, err
	}
	queue, now := make([]backend.Entry, len(reply.Items)/2), time.Now()
	for i := range queue {
		if queue[i], err = decode(reply.Items[2*i].Text); err != nil {
			return nil, err
		}
		queue[i].Expires = now.Add(time.Duration(reply.Items[2*i+1].Int) * time.Millisecond)
	}
	slices.SortFunc(queue, func(a, b backend.Entry) int { return cmp.Compare(a.Seq, b.Seq) })
	return queue, nil
}

func (s *session) Keys(ctx context.Context, prefix string) ([]string, error) {
	return s.conn.Keys(ctx, s.queues, prefix, listScript, []string{"count"}, func(reply Reply) bool { return reply.Int > 0 })
}

func (s *session) Describe(ctx context.Context) (backend.Info, error) {
	info, err := s.conn.Describe(ctx, s.warnings)
	info.Guarantees = []string{
		"Exclusion, first-in first-out order and rising tokens hold while the server keeps its data.",
		"A failover, an eviction or a restart without persistence can forget a holder, which is told at its next renewal.",
		"Tokens rise even then, unless the new server's clock is behind the last token.",
		"While an old primary lives on beside a new one, each grants from its own queue, and a fence refuses the smaller tokens.",
	}
	if s.Replicas > 0 {
		info.Guarantees = append(info.Guarantees, fmt.Sprintf("Each grant, renewal, mark and spent rate counts only once %d replicas have it, so a failover to one of them loses none.", s.Replicas))
	}
	return info, err
}
