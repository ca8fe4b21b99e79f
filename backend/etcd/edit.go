package etcd

import (
	"context"
	"slices"

	"go.etcd.io/etcd/api/v3/mvccpb"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/dsync-go/dsync/backend"
	"github.com/dsync-go/dsync/internal/backendkit"
)

// Stamp implements [backend.Editor].
func (s *session) Stamp(ctx context.Context, r backend.Ref) (string, error) {
	resp, err := s.get(ctx, s.name(r))
	if err != nil {
		return "", err
	}
	if !s.holds(resp.Kvs, r) {
		return "", backend.ErrGone
	}
	return backendkit.StampNode(resp.Kvs[0].ModRevision, string(resp.Kvs[0].Value)), nil
}

// SetValue implements [backend.Editor]. A put keeps the revision that created the claim,
// and so its place. Waiters watch only for deletions, so it does not wake them.
func (s *session) SetValue(ctx context.Context, c backend.Claim, stamp string) error {
	content, revision, err := backendkit.EditNode(c, s.cfg.Owner, stamp)
	if err != nil {
		return err
	}
	name := s.name(c.Ref)
	resp, err := s.client.Txn(clientv3.WithRequireLeader(ctx)).
		If(clientv3.Compare(clientv3.ModRevision(name), "=", revision)).
		Then(clientv3.OpPut(name, content, clientv3.WithLease(s.lease))).
		Else(clientv3.OpGet(name)).
		Commit()
	switch {
	case err != nil || resp.Succeeded:
		return classify(err)
	case s.holds(resp.Responses[0].GetResponseRange().Kvs, c.Ref):
		return backend.ErrConflict
	}
	return backend.ErrGone
}

// holds reports whether a read of r's name found r. If r was removed during the read,
// another claim may have its slot.
func (s *session) holds(kvs []*mvccpb.KeyValue, r backend.Ref) bool {
	return slices.ContainsFunc(kvs, func(kv *mvccpb.KeyValue) bool {
		return kv.Lease == int64(s.lease) && string(kv.Key) == s.name(r)
	})
}
