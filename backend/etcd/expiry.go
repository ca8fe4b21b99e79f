package etcd

import (
	"context"
	"sync"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/dsync-go/dsync/backend"
)

const (
	// maxLookups is how many leases, from the head of a queue, are asked for their
	// time to live. etcd takes one request for each.
	maxLookups = 64

	// lookupTimeout leaves a call time to return its queue if those requests hang.
	lookupTimeout = time.Second
)

// addExpiries sets Expires in q's entries, in one round trip. It is for display, so
// a lookup that fails just leaves it zero.
func (b *Backend) addExpiries(ctx context.Context, q *queue) {
	owned := make(map[int64][]*backend.Entry) // by lease
	for i, kv := range q.kvs {
		if kv.Lease != 0 && (len(owned) < maxLookups || owned[kv.Lease] != nil) {
			owned[kv.Lease] = append(owned[kv.Lease], &q.entries[i])
		}
	}
	ctx, cancel := context.WithTimeout(ctx, lookupTimeout)
	defer cancel()
	var running sync.WaitGroup
	defer running.Wait()
	for lease, entries := range owned {
		running.Go(func() {
			resp, err := hedged(ctx, b, func(ctx context.Context) (*clientv3.LeaseTimeToLiveResponse, error) {
				return b.client.TimeToLive(ctx, clientv3.LeaseID(lease))
			})
			if err != nil {
				return
			}
			// etcd rounds down, which would make a live owner with a short TTL look late.
			// It says -1 for a lease that has gone.
			left := max(0, min(resp.TTL+1, resp.GrantedTTL))
			for _, e := range entries {
				e.Expires = time.Now().Add(time.Duration(left) * time.Second)
			}
		})
	}
}
