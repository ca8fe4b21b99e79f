package redisstore

import (
	"context"

	"github.com/dsync-go/dsync/backend"
)

// Stamp implements [backend.Editor].
func (s *session) Stamp(ctx context.Context, r backend.Ref) (string, error) {
	reply, err := s.conn.Eval(ctx, stampScript, s.queues.Of(r.Key), s.field(r.ID))
	if err == nil && reply.IsInt {
		return "", backend.ErrGone
	}
	return reply.Text, err
}

// SetValue implements [backend.Editor].
func (s *session) SetValue(ctx context.Context, c backend.Claim, stamp string) error {
	outcome, err := integer(s.evalWrite(ctx, editScript, s.queues.Of(c.Key), s.field(c.ID), stamp, c.Value))
	if err == nil && outcome < 0 {
		return backend.ErrConflict
	}
	return ifZero(backend.ErrGone, outcome, err)
}
