package redisstore

import (
	"context"
	"strconv"
)

// evalAndWait calls a script for each run, waits for the replicas, and sets each
// run's outcome. It takes one round trip if the keys are on one server.
//
// WAIT counts only the writes of its own connection, and blocks that connection.
// So the scripts and WAIT go together on a dedicated one. A script that is
// redirected needs a WAIT on its new server too.
func (c *Conn) evalAndWait(ctx context.Context, s Script, all []Run, q quorum) {
	runs := make([]*Run, len(all))
	for i := range all {
		runs[i] = &all[i]
	}
	if !c.cluster {
		c.sendAndWait(ctx, Route{}, s, runs, q)
		return
	}
	send := func(via Route, runs []*Run) { c.sendAndWait(ctx, via, s, runs, q) }
	Follow(map[Route][]*Run{{}: runs}, send, func(r *Run) error { return r.Err })
}

// sendAndWait sends one pipeline, which ends in WAIT.
func (c *Conn) sendAndWait(ctx context.Context, via Route, s Script, runs []*Run, q quorum) {
	cmds, places := make([]Command, 0, len(runs)+1), make([]int, len(runs))
	for i, r := range runs {
		if via.Asking {
			cmds = append(cmds, Asking)
		}
		// The first command has the script's text, and caches it for the rest. A retry
		// for want of that would come only after WAIT had timed out.
		places[i], cmds = len(cmds), append(cmds, c.command(s, i > 0, r.keys(), r.Args))
	}
	wait := Command{Words: []string{"WAIT", strconv.Itoa(q.replicas), strconv.FormatInt(q.timeout.Milliseconds(), 10)}}
	results := c.client.DoAlone(ctx, via.Server, runs[0].Key, append(cmds, wait))

	unacknowledged := Classify(q.check(results[len(cmds)]))
	for i, r := range runs {
		if r.Reply, r.Err = results[places[i]].Value, Classify(results[places[i]].Err); r.Err == nil {
			r.Err = unacknowledged
		}
	}
}
