package shard

import (
	"slices"
	"testing"
	"time"

	"github.com/dsync-go/dsync/internal/group"
)

func TestWorkersThatHaveSwappedShardsDoNotSwapBack(t *testing.T) {
	holding := func(shard int) (s set) {
		s.add(shard)
		return s
	}
	beforeTheSwap := []group.Member{
		{Token: 1, Value: card{N: 2, Holds: holding(0)}.encode()},
		{Token: 2, Value: card{N: 2, Holds: holding(1)}.encode()},
	}
	for self, holds := range []set{holding(1), holding(0)} {
		p := planner{n: 2}
		p.see(beforeTheSwap, self, time.Time{})
		if share := p.share(holds); !slices.Equal(share, holds) {
			t.Errorf("worker %d holds %b, and is told to have %b", self, holds, share)
		}
	}
}
