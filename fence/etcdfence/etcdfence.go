// Package etcdfence fences writes to etcd. Package fence explains fencing.
//
// A resource's name is the etcd key that holds its fence. In format 1 that is
// the token in 19 decimal digits, so that etcd can compare it as bytes.
package etcdfence

import (
	"context"
	"fmt"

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
// [dsync.ErrStaleToken].
func (f *Fence) Do(ctx context.Context, resource string, t dsync.Token, ops ...clientv3.Op) (*clientv3.TxnResponse, error) {
	if err := fencing.Validate(resource, t); err != nil {
		return nil, err
	}
	digits := fmt.Sprintf("%019d", int64(t))
	// A missing key fails every comparison of values, so the test is for staleness.
	resp, err := f.kv.Txn(ctx).
		If(clientv3.Compare(clientv3.Value(resource), ">", digits)).
		Then(clientv3.OpGet(resource)).
		Else(clientv3.OpPut(resource, digits), clientv3.OpTxn(nil, ops, nil)).
		Commit()
	if err != nil {
		return nil, fencing.Failed(resource, err)
	}
	if resp.Succeeded {
		stored := string(resp.Responses[0].GetResponseRange().Kvs[0].Value)
		if err := fencing.AdmitText(resource, t, stored); err != nil {
			return nil, err
		}
		return nil, fmt.Errorf("dsync: the fence of %q holds %.40q, which is not 19 digits: give the fence a key of its own", resource, stored)
	}
	done := (*clientv3.TxnResponse)(resp.Responses[1].GetResponseTxn())
	done.Header = resp.Header
	return done, nil
}

// Raise is Do with nothing to do. Call it before reading outside Do.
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
	return fencing.AdmitText(resource, t, string(resp.Kvs[0].Value))
}
