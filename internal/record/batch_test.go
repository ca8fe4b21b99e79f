package record_test

import (
	"errors"
	"sync"
	"testing"
	"time"

	"github.com/dsync-go/dsync/backend"
)

// The two edits wait behind a third, and so share a write. The store never has the new value.
func TestEditsThatShareAWriteTakeEffectInOrder(t *testing.T) {
	for _, evictAfter := range []time.Duration{10 * ms, 30 * ms} {
		run(t, func(r *rig) {
			r.trip = 100 * ms
			s, _ := r.session(ttl)
			c := claim("k", 1)
			c.Seq = r.enqueue(s, c)
			editor, _ := backend.As[backend.Editor](s)
			stamp, err := editor.Stamp(ctx, c.Ref)
			r.check(err)

			c.Value = "new"
			var edits sync.WaitGroup
			var evictErr error
			edits.Go(func() { _, _, _ = s.Enqueue(ctx, claim("k", 2)) })
			edits.Go(func() { time.Sleep(evictAfter); evictErr = s.Evict(ctx, "k", c.Seq) })
			time.Sleep(20 * ms)
			err = editor.SetValue(ctx, c, stamp)
			edits.Wait()
			r.check(evictErr)

			var want error
			if evictAfter < 20*ms {
				want = backend.ErrGone
			}
			if !errors.Is(err, want) {
				r.Errorf("with an Evict after %v, a SetValue after 20ms returned %v", evictAfter, err)
			}
		})
	}
}
