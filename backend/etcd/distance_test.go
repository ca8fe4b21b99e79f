package etcd_test

import (
	"context"
	"errors"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/dsync-go/dsync/backend"
	"github.com/dsync-go/dsync/internal/faultproxy"
	"github.com/dsync-go/dsync/internal/storetest"
	"github.com/dsync-go/dsync/internal/testserver/testetcd"
)

const longTrip = 300 * time.Millisecond

// nearAndFar returns two claimants on one server. The second is longTrip away.
func nearAndFar(t *testing.T) (near, far *storetest.Claimant) {
	server, link := testetcd.Start(t), faultproxy.New()
	t.Cleanup(link.Close)
	link.Delay(longTrip / 2)
	return storetest.NewClaimant(t, server.URL, "dsync"), storetest.NewClaimant(t, "etcd://"+link.Route(server.Addr), "dsync")
}

func TestABatchReadsItsFullQueuesTogether(t *testing.T) {
	t.Parallel()
	const keys = 50
	near, far := nearAndFar(t)
	ref := func(i int) backend.Ref { return backend.Ref{Key: strconv.Itoa(i), ID: uint64(i + 1)} }
	for i := range keys {
		near.Place(backend.Claim{Ref: ref(i), Weight: 1, Limit: 1}, true)
	}
	ctx, cancel := context.WithTimeout(t.Context(), 12*longTrip)
	defer cancel()
	var readers sync.WaitGroup
	for i := range keys {
		readers.Go(func() {
			if _, granted, err := far.Enqueue(ctx, backend.Claim{Ref: ref(i), Weight: 1, Limit: backend.Unlimited}); granted || err != nil {
				t.Errorf("reader %d: granted is %t, with the error %v", i, granted, err)
			}
		})
	}
	readers.Wait()
}

func TestADistantWaiterDoesNotStartAWatchForEachBlocker(t *testing.T) {
	t.Parallel()
	const limit = 16
	near, far := nearAndFar(t)
	var ahead []backend.Claim
	for i := range 4 * limit {
		ahead = append(ahead, near.Join(1, limit, i < limit))
	}
	done := far.Await(far.Join(1, limit, false))
	for _, claim := range ahead {
		near.Leave(claim)
	}
	free := time.Now()
	storetest.Check(t, storetest.Receive(t, "the grant", done))
	if took := time.Since(free); took > 10*longTrip {
		t.Errorf("the grant took %v", took)
	}
}

func TestAClaimEvictedBeforeItsQueueIsReadIsGone(t *testing.T) {
	t.Parallel()
	near, far := nearAndFar(t)
	near.Join(1, 1, true)
	var joining sync.WaitGroup
	defer joining.Wait()
	joining.Go(func() {
		// On a busy machine the read can come first, and find the claim.
		seq, _, err := far.Enqueue(t.Context(), backend.Claim{Ref: backend.Ref{Key: "k", ID: 1}, Weight: 1, Limit: backend.Unlimited})
		if seq == 0 && !errors.Is(err, backend.ErrGone) {
			t.Errorf("the claim has no place, but the error is %v", err)
		}
	})
	storetest.Eventually(t, "the eviction", func() bool {
		queue, err := near.Queue(t.Context(), "k")
		return err == nil && len(queue) == 2 && near.Evict(t.Context(), "k", queue[1].Seq) == nil
	})
}
