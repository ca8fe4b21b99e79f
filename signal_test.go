package dsync

import (
	"context"
	"testing"
)

// Shutdown ends the context as soon as the last claim has gone.
func TestEventsThatHaveHappenedOutrankTheEndOfTheContext(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	var gone, pending signal
	events := []<-chan struct{}{gone.wait(), pending.wait()}
	gone.fire()
	for range 100 { // select picks at random
		if !awaitAll(ctx, events[:1]) || awaitAll(ctx, events) {
			t.Fatal("awaitAll did not report whether all had happened")
		}
	}
}
