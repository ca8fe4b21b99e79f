//go:build unix

package main_test

import (
	"os"
	"testing"
	"time"

	"github.com/dsync-go/dsync/internal/storetest"
)

func TestKilledHoldersExpiryDrawsNear(t *testing.T) {
	t.Parallel()
	onEachStore(t, func(s shell) {
		holder := s.holding("--ttl", "1m", "run", "k")
		holder.signal(os.Kill).exits(-1, "")
		first := s.claims("k")[0]
		if first.ExpiresIn == nil || *first.ExpiresIn < 30 || *first.ExpiresIn > 61 || time.Until(first.Expires).Round(time.Minute) != time.Minute {
			s.Fatalf("with a TTL of a minute, the claim is %+v", first)
		}
		storetest.Eventually(s.T, "the expiry to draw near", func() bool { return *s.claims("k")[0].ExpiresIn < *first.ExpiresIn-0.2 })
		s.start("ls").exits(0, "").shows(`\nk +held +\S+ +\S+ +\d+ +\d+s +[3-5]\d(\.\d)?s *\n`)
	})
}
