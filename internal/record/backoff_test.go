package record_test

import (
	"strings"
	"sync/atomic"
	"testing"
	"time"
)

// Each attempt outlasts the first pause, as when a store 10 ms away answers with an error.
func TestRenewalsThatFailAfterARoundTripBackOff(t *testing.T) {
	run(t, func(r *rig) {
		c := r.client()
		c.hold("k")
		var renewals atomic.Int64
		c.decide(func(request string) fate {
			if strings.HasPrefix(request, "put dsync.session.") {
				renewals.Add(1)
				time.Sleep(10 * ms)
			}
			return refused
		})
		time.Sleep(ttl * 3 / 4)
		if n := renewals.Load(); n > 50 {
			r.Errorf("the client tried %d renewals in %v", n, ttl/2)
		}
	})
}
