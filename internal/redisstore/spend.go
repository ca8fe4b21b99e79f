package redisstore

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/dsync-go/dsync/backend"
)

// Spend implements [backend.Spender]. One call of the script takes all the steps,
// unless their keys may be on different servers.
func (s *session) Spend(ctx context.Context, steps []backend.Step) ([]backend.Outcome, error) {
	if len(steps) == 0 {
		return nil, nil
	}
	if len(steps) > 1 && (s.conn.cluster || s.conn.sharded.Load()) {
		return s.spendByKey(ctx, steps), nil
	}
	outcomes, err := s.spendTogether(ctx, steps)
	if len(steps) > 1 && s.conn.refusedTogether(err) {
		return s.spendByKey(ctx, steps), nil
	}
	return outcomes, err
}

// spendByKey calls the script once for each key, which keeps that key's steps in
// order. The calls run at the same time, and the client pipelines those for one server.
// A server that fails or is silent fails only the steps of its own keys.
func (s *session) spendByKey(ctx context.Context, steps []backend.Step) []backend.Outcome {
	if deadline, ok := ctx.Deadline(); ok { // leave time to report on the rest
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, time.Until(deadline)*3/4)
		defer cancel()
	}
	outcomes, places := make([]backend.Outcome, len(steps)), make(map[string][]int)
	for i, step := range steps {
		outcomes[i].Err, places[step.Key] = errSilent, append(places[step.Key], i)
	}
	type answer struct {
		places   []int
		outcomes []backend.Outcome
		err      error
	}
	answers := make(chan answer, len(places))
	for _, at := range places {
		own := make([]backend.Step, len(at))
		for i, place := range at {
			own[i] = steps[place]
		}
		s.conn.Tasks.Go(func() {
			got, err := s.spendTogether(ctx, own)
			answers <- answer{at, got, err}
		})
	}
	for range places {
		select {
		case a := <-answers:
			for i, place := range a.places {
				if outcomes[place].Err = a.err; a.err == nil {
					outcomes[place] = a.outcomes[i]
				}
			}
		case <-ctx.Done():
			return outcomes
		}
	}
	return outcomes
}

// spendTogether carries out steps in one call of lua/spend.lua.
func (s *session) spendTogether(ctx context.Context, steps []backend.Step) ([]backend.Outcome, error) {
	keys, args := make([]string, 0, 2*len(steps)), make([]string, len(steps))
	places := make(map[string]int, len(steps)) // of each rate cell in KEYS, which counts from 1
	for i, step := range steps {
		if places[step.Key] == 0 {
			places[step.Key] = len(keys) + 1
			note := s.noteName(step.Key)
			keys = append(keys, strings.TrimSuffix(note, noteSuffix), note)
		}
		args[i] = packStep(places[step.Key], step)
	}
	var reply Reply
	var err, unreplicated error
	if s.Replicas > 0 && slices.ContainsFunc(steps, func(step backend.Step) bool { return step.Action != backend.Look }) {
		reply, err = s.evalReplicated(ctx, spendScript, keys, args...)
	} else {
		reply, err = s.conn.evalKeys(ctx, spendScript, keys, args)
	}
	if errors.Is(err, ErrNotReplicated) {
		unreplicated = backend.Permanent(err) // each retry would spend again
	} else if err != nil {
		return nil, err
	}
	fields := reply.Items
	if len(fields) != 2+2*len(steps) {
		return nil, errReply
	}
	now, err := serverTime(fields)
	if err != nil {
		return nil, err
	}
	outcomes := make([]backend.Outcome, len(steps))
	for i, step := range steps {
		outcomes[i] = parseOutcome(step.Key, now.UnixNano(), fields[2+2*i], fields[3+2*i])
		// A look or a refusal admits nobody, so a failover cannot make it wrong.
		harmless := step.Action == backend.Look || step.Action == backend.Take && outcomes[i].Taken == 0
		if unreplicated != nil && !harmless {
			outcomes[i].Err = unreplicated
		}
	}
	return outcomes, nil
}

// packStep lays a step out for Lua's struct.unpack, which is cheaper for the server
// than an argument for each field.
func packStep(place int, step backend.Step) string {
	b := make([]byte, 0, 192)
	for _, n := range [...]float64{float64(place), float64(step.Action), float64(step.Count), float64(step.Cost), float64(step.Limit)} {
		b = binary.LittleEndian.AppendUint64(b, math.Float64bits(n))
	}
	for _, n := range [...]int64{int64(step.Interval), int64(step.Span), int64(step.Cost), int64(step.Limit), step.Full, step.Paused} {
		b = append(strconv.AppendInt(b, n, 10), 0)
	}
	return string(b)
}

// The script reports a step that failed with one of these in place of a count.
const (
	foreignValue = -1
	wrongType    = -2
)

// parseOutcome reads the script's two values for a step.
func parseOutcome(key string, now int64, count, state Reply) backend.Outcome {
	taken := count.Int
	o := backend.Outcome{Taken: int(taken), Now: now}
	switch {
	case !count.IsInt:
	case taken == wrongType:
		return backend.Outcome{Err: backend.Permanent(fmt.Errorf(
			"another program, or a newer dsync, uses this namespace: cell %q or its note is not a Redis string", backend.RateCell+key))}
	case taken == foreignValue:
		if _, err := backend.ParseBucket(key, state.Text, ""); err != nil {
			return backend.Outcome{Err: err}
		}
	case state.IsInt:
		o.Full = now + state.Int
		return o
	default:
		full, paused, _ := strings.Cut(state.Text, " ")
		var err1, err2 error
		o.Full, err1 = strconv.ParseInt(full, 10, 64)
		o.Paused, err2 = strconv.ParseInt(paused, 10, 64)
		if errors.Join(err1, err2) == nil {
			return o
		}
	}
	return backend.Outcome{Err: errReply}
}
