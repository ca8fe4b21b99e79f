// Package etcdfence fences writes to etcd. Package fence explains fencing.
//
// A resource's name is the etcd key that holds its fence. In format 1 that is
// the token in 19 decimal digits.
package etcdfence

import (
	"context"
	"fmt"
	"strconv"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/dsync-go/dsync"
	"github.com/dsync-go/dsync/internal/fencing"
)

// A Fence keeps fences in etcd, and implements fence.Fence. It is safe for
// concurrent use.
type Fence struct{ kv clientv3.KV }

// New returns the Fence on kv, which is usually a *clientv3.Client.
func New(kv clientv3.KV) *Fence { return &Fence{kv} }

// Do raises the resource's fence to t and carries out ops, in one transaction,
// and returns a response for each. If t is stale, it does nothing and returns
// [dsync.ErrStaleToken]. If the key holds anything but a fence, it does nothing
// and returns another error. A token's first call takes two requests.
func (f *Fence) Do(ctx context.Context, resource string, t dsync.Token, ops ...clientv3.Op) (*clientv3.TxnResponse, error) {
	if err := fencing.Validate(resource, t); err != nil {
		return nil, err
	}
	// etcd can only compare bytes, which cannot tell a lower fence from other
	// data. So we replace only a value that we have seen. The first guess is that
	// t has been here before. A fence only rises, so the loop ends.
	expected := clientv3.Compare(clientv3.Value(resource), "=", format(t))
	for {
		resp, err := f.kv.Txn(ctx).
			If(expected).
			Then(clientv3.OpPut(resource, format(t)), clientv3.OpTxn(nil, ops, nil)).
			Else(clientv3.OpGet(resource)).
			Commit()
		if err != nil {
			return nil, fencing.Failed(resource, err)
		}
		if resp.Succeeded {
			done := (*clientv3.TxnResponse)(resp.Responses[1].GetResponseTxn())
			done.Header = resp.Header
			return done, nil
		}
		expected = clientv3.Compare(clientv3.CreateRevision(resource), "=", 0)
		if kvs := resp.Responses[0].GetResponseRange().Kvs; len(kvs) > 0 {
			stored := string(kvs[0].Value)
			if err := admit(resource, t, stored); err != nil {
				return nil, err
			}
			expected = clientv3.Compare(clientv3.Value(resource), "=", stored)
		}
	}
}

func format(t dsync.Token) string { return fmt.Sprintf("%019d", int64(t)) }

// admit refuses t if stored is a higher fence, or is no fence.
func admit(resource string, t dsync.Token, stored string) error {
	fence, err := strconv.ParseUint(stored, 10, 63)
	if err != nil || stored != format(dsync.Token(fence)) {
		return fmt.Errorf("dsync: the fence of %q holds %.40q, which is not a token of 19 digits: give the fence a key of its own", resource, stored)
	}
	return fencing.Admit(resource, t, dsync.Token(fence))
}

// Raise raises the resource's fence to t, or returns [dsync.ErrStaleToken]. Call it
// before reading outside Do.
func (f *Fence) Raise(ctx context.Context, resource string, t dsync.Token) error {
	_, err := f.Do(ctx, resource, t)
	return err
}

// Check returns [dsync.ErrStaleToken] if t is below the resource's fence.
func (f *Fence) Check(ctx context.Context, resource string, t dsync.Token) error {
	if err := fencing.Validate(resource, t); err != nil {
		return err
	}
	resp, err := f.kv.Get(ctx, resource)
	if err != nil || len(resp.Kvs) == 0 {
		return fencing.Failed(resource, err)
	}
	return admit(resource, t, string(resp.Kvs[0].Value))
}
