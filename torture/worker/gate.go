//go:build unix

package worker

import (
	"context"
	"errors"
	"math/rand/v2"
	"time"

	"github.com/dsync-go/dsync"
)

// GateKey is the key of the gate.
const GateKey = "gate"

// GateRate is well below what the workers ask for.
var GateRate = dsync.Rate{N: 5, Per: time.Second, Burst: 3}

const gateSize = 2

// passGate sets no timeout. Calls that give tokens back at the same time are a
// documented exception to the rate's bound.
func passGate(ctx context.Context, w *Worker, r *rand.Rand) {
	defer time.Sleep(UpTo(r, w.Think))
	gate := dsync.NewGate(w.Client, GateKey, gateSize, GateRate)
	acquire := gate.Acquire
	if r.IntN(4) == 0 {
		acquire = gate.TryAcquire
	}
	h := w.NewHold(GateKey)
	h.Limit, h.Asked = gateSize, Now()
	l, err := acquire(ctx)
	if _, refused := errors.AsType[*dsync.RateError](err); refused {
		return
	}
	if w.Expect(err); err != nil {
		return
	}
	h.Grant(l)
	d := UpTo(r, 10*time.Millisecond)
	if r.IntN(4) == 0 { // long enough for the permits to run out before the rate does
		d = UpTo(r, time.Second)
	}
	w.Keep(h, l, d, ctx.Done())
	_ = l.Release() // the checks see what comes of it
}
