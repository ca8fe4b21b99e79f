package redis

import (
	"context"
	"slices"
	"time"

	"github.com/redis/rueidis"
)

// pipelineDepth is small enough that other requests get their turn on the
// connection, and below the size for which rueidis opens another.
const pipelineDepth = 500

// A run is one call of a script in a pipeline.
type run struct {
	key   string
	args  []string
	reply rueidis.RedisMessage
	err   error
}

// evalAll calls a script on many keys, pipelined, and sets each run's outcome.
// If it returns an error, ctx has ended and runs must not be read.
func (b *Backend) evalAll(ctx context.Context, s script, runs []*run) error {
	// Stopping early leaves time to report on the shards that did answer.
	inner, cancel := context.WithCancel(ctx)
	defer cancel()
	if deadline, ok := ctx.Deadline(); ok && b.cluster {
		defer time.AfterFunc(time.Until(deadline)*3/4, cancel).Stop()
	}

	width := 2
	if b.cluster {
		width = len(runs) // a silent shard holds up every pipeline that it has a key in
	}
	done, running := make(chan struct{}, len(runs)/pipelineDepth+1), 0
	finishOne := func() {
		select {
		case <-done:
			running--
		case <-ctx.Done():
		}
	}
	for chunk := range slices.Chunk(runs, pipelineDepth) {
		if running == width {
			finishOne()
		}
		if ctx.Err() != nil {
			return ctx.Err()
		}
		running++
		b.tasks.Go(func() {
			b.pipeline(inner, s, chunk)
			done <- struct{}{}
		})
	}
	for running > 0 {
		if finishOne(); running > 0 && ctx.Err() != nil {
			return ctx.Err()
		}
	}
	return nil
}

func (b *Backend) pipeline(ctx context.Context, s script, runs []*run) {
	for cached := true; len(runs) > 0; cached = false {
		cmds := make(rueidis.Commands, len(runs))
		for i, r := range runs {
			// On a second round, the first command caches the script for the rest.
			cmds[i] = b.command(s, cached || i > 0, r.key, r.args)
		}
		var again []*run
		for i, result := range b.client.DoMulti(ctx, cmds...) {
			r := runs[i]
			if r.reply, r.err = result.ToMessage(); uncached(r.err) {
				again = append(again, r)
			}
			r.err = classify(r.err)
		}
		runs = again
	}
}
