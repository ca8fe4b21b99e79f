package redisstore

import (
	"context"
	"errors"
	"slices"
	"time"
)

// pipelineDepth is how many keys a pipeline has. It is small enough that other requests
// get their turn on the connection, and below the size for which rueidis opens another.
const pipelineDepth = 500

// A Run is one call of a script in a pipeline.
type Run struct {
	Key   string
	Args  []string
	Reply Reply
	Err   error

	moreKeys []string // after Key
}

func (r *Run) keys() []string { return append([]string{r.Key}, r.moreKeys...) }

var errSilent = errors.New("the key's server did not answer")

// EvalAll calls a script on many keys, pipelined, and sets each run's outcome. It
// fails only if ctx ends.
func (c *Conn) EvalAll(ctx context.Context, s Script, runs []Run) error {
	depth, width := pipelineDepth, 2
	var enough <-chan time.Time
	if c.cluster {
		// A silent shard holds up every pipeline that has one of its keys. So after
		// a failure we send each key on its own, and the client groups them by server.
		if width = len(runs); c.troubled.Load() {
			depth = 1
		}
		if deadline, ok := ctx.Deadline(); ok { // leave time to report on the rest
			enough = time.After(time.Until(deadline) * 3 / 4)
		}
	}
	inner, cancel := context.WithCancel(ctx)
	defer cancel()

	// Each pipeline works on a copy, since it may outlive the call.
	type outcome struct{ runs, copied []Run }
	chunks := split(runs, depth)
	done := make(chan outcome, len(chunks))
	for i := range runs {
		runs[i].Err = errSilent
	}
	for started, ended := 0, 0; ended < len(chunks); ended++ {
		for ; started < len(chunks) && started-ended < width; started++ {
			o := outcome{chunks[started], slices.Clone(chunks[started])}
			c.Tasks.Go(func() {
				c.pipeline(inner, s, o.copied)
				done <- o
			})
		}
		select {
		case o := <-done:
			copy(o.runs, o.copied)
		case <-enough:
			c.troubled.Store(true)
			return nil
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	c.troubled.Store(slices.ContainsFunc(runs, func(r Run) bool { return r.Err != nil }))
	return nil
}

// split cuts runs into chunks of at most depth keys. A run with more has a chunk to itself.
func split(runs []Run, depth int) (chunks [][]Run) {
	for len(runs) > 0 {
		n, keys := 1, 1+len(runs[0].moreKeys)
		for ; n < len(runs); n++ {
			if keys += 1 + len(runs[n].moreKeys); keys > depth {
				break
			}
		}
		chunks, runs = append(chunks, runs[:n]), runs[n:]
	}
	return chunks
}

func (c *Conn) pipeline(ctx context.Context, s Script, all []Run) {
	runs := make([]*Run, len(all))
	for i := range all {
		runs[i] = &all[i]
	}
	for cached := true; len(runs) > 0; cached = false {
		cmds := make([]Command, len(runs))
		for i, r := range runs {
			// On a second round, the first command caches the script for the rest.
			cmds[i] = c.command(s, cached || i > 0, r.keys(), r.Args)
		}
		var again []*Run
		for i, result := range c.client.DoAll(ctx, cmds) {
			r := runs[i]
			if r.Reply, r.Err = result.Value, Classify(result.Err); uncached(r.Err) {
				again = append(again, r)
			}
		}
		runs = again
	}
}
