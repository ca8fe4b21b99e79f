package redisconn

import (
	"context"
	"slices"
	"time"

	"github.com/redis/rueidis"
)

// pipelineDepth is small enough that other requests get their turn on the
// connection, and below the size for which rueidis opens another.
const pipelineDepth = 500

// A Run is one call of a script in a pipeline.
type Run struct {
	Key   string
	Args  []string
	Reply rueidis.RedisMessage
	Err   error
}

// EvalAll calls a script on many keys, pipelined, and sets each run's outcome.
// If it returns an error, ctx has ended and runs must not be read.
func (c *Conn) EvalAll(ctx context.Context, s Script, runs []*Run) error {
	// Stopping early leaves time to report on the shards that did answer.
	inner, cancel := context.WithCancel(ctx)
	defer cancel()
	if deadline, ok := ctx.Deadline(); ok && c.Cluster {
		defer time.AfterFunc(time.Until(deadline)*3/4, cancel).Stop()
	}

	width := 2
	if c.Cluster {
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
		c.Tasks.Go(func() {
			c.pipeline(inner, s, chunk)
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

func (c *Conn) pipeline(ctx context.Context, s Script, runs []*Run) {
	for cached := true; len(runs) > 0; cached = false {
		cmds := make(rueidis.Commands, len(runs))
		for i, r := range runs {
			// On a second round, the first command caches the script for the rest.
			cmds[i] = c.Command(s, cached || i > 0, r.Key, r.Args)
		}
		var again []*Run
		for i, result := range c.Client.DoMulti(ctx, cmds...) {
			r := runs[i]
			if r.Reply, r.Err = result.ToMessage(); Uncached(r.Err) {
				again = append(again, r)
			}
			r.Err = Classify(r.Err)
		}
		runs = again
	}
}
