package redisstore

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/dsync-go/dsync/backend"
)

// renewalSize is the most claims that one script renews. The server answers nobody
// else meanwhile, and this many take it a few milliseconds.
const renewalSize = 250

// A bundle is the claims that one call of lua/renew.lua renews, grouped by key.
type bundle [][]backend.Ref

func (s *session) Renew(ctx context.Context, claims []backend.Ref) (backend.Renewal, error) {
	s.inbox.sweep(s.cfg.TTL)
	s.conn.Check(s.cfg.TTL)
	if len(claims) == 0 {
		// The engine takes its measure of the round trip from renewals. On a cluster,
		// the one shard that is asked does not speak for the others.
		if _, err := s.Queue(ctx, pingKey); err != nil && !s.conn.cluster {
			return backend.Renewal{}, err
		}
	}
	groups := groupByKey(claims)
	if len(groups) > pipelineDepth { // fewer take one round trip anyway
		s.awaitProbe(ctx)
	}
	renewal := backend.Renewal{TTL: s.cfg.TTL, Live: make([]backend.Ref, 0, len(claims))}
	refused, err := s.renewBundles(ctx, pack(groups, s.combines()), &renewal)
	if err == nil && len(refused) > 0 {
		_, err = s.renewBundles(ctx, pack(refused, false), &renewal)
	}
	if err != nil {
		return backend.Renewal{}, err
	}
	return renewal, nil
}

// groupByKey returns groups of at most renewalSize claims, each on one key.
func groupByKey(claims []backend.Ref) [][]backend.Ref {
	byKey := make(map[string][]backend.Ref, len(claims))
	for _, ref := range claims {
		byKey[ref.Key] = append(byKey[ref.Key], ref)
	}
	groups := make([][]backend.Ref, 0, len(byKey))
	for _, refs := range byKey {
		groups = slices.AppendSeq(groups, slices.Chunk(refs, renewalSize))
	}
	return groups
}

// pack makes bundles of at most renewalSize claims. Unless combine is set, each has one group.
func pack(groups [][]backend.Ref, combine bool) (bundles []bundle) {
	room := 0
	for _, group := range groups {
		if !combine || len(group) > room {
			bundles, room = append(bundles, nil), renewalSize
		}
		last := &bundles[len(bundles)-1]
		*last, room = append(*last, group), room-len(group)
	}
	return bundles
}

// renewBundles adds what becomes of the claims to renewal. It leaves out, and returns,
// the groups that the server refused to renew together.
func (s *session) renewBundles(ctx context.Context, bundles []bundle, renewal *backend.Renewal) (refused [][]backend.Ref, _ error) {
	runs := make([]Run, len(bundles))
	for i, b := range bundles {
		runs[i] = s.renewalRun(b)
	}
	if err := s.renewAll(ctx, runs); err != nil {
		return nil, err
	}
	for i, b := range bundles {
		if len(b) > 1 && s.conn.refusedTogether(runs[i].Err) {
			refused = append(refused, b...)
			continue
		}
		for j, group := range b {
			seqs, err := stepResult(runs[i].Reply, runs[i].Err, j, len(b))
			switch {
			case err == nil && len(seqs.Items) == len(group):
				for k, ref := range group {
					if ref.Seq = seqs.Items[k].Int; ref.Seq != 0 {
						renewal.Live = append(renewal.Live, ref)
					}
				}
			case err != nil && !s.conn.cluster && (!backend.IsPermanent(err) || errors.Is(err, errLogin)):
				return nil, err
			default: // a problem with one shard or key must not end the other leases
				renewal.Unsure = append(renewal.Unsure, group...)
			}
		}
	}
	return refused, nil
}

func (s *session) renewalRun(b bundle) Run {
	keys, args := make([]string, len(b)), append(make([]string, 0, 1+len(b)), s.ttl)
	var fields []string
	for i, group := range b {
		fields = fields[:0]
		for _, ref := range group {
			fields = append(fields, s.field(ref.ID))
		}
		keys[i], args = s.queues.Of(group[0].Key), append(args, strings.Join(fields, " "))
	}
	return Run{Key: keys[0], moreKeys: keys[1:], Args: args}
}
