package redisstore

import (
	"context"
	"errors"
	"strconv"
	"time"

	"github.com/dsync-go/dsync/backend"
)

func (s *session) Load(ctx context.Context, name string) (backend.Cell, error) {
	reply, err := s.evalCell(ctx, loadScript, name)
	if err != nil {
		return backend.Cell{}, err
	}
	fields := reply.Items
	if len(fields) != 3 {
		return backend.Cell{}, errReply
	}
	now, err := serverTime(fields)
	return backend.Cell{Value: fields[2].Text, Now: now}, err
}

// serverTime reads the answer to TIME from the first two fields of a reply.
func serverTime(fields []Reply) (time.Time, error) {
	seconds, err1 := fields[0].number()
	micros, err2 := fields[1].number()
	return time.UnixMicro(seconds*1e6 + micros), errors.Join(err1, err2)
}

func (s *session) Swap(ctx context.Context, name, from, to string, keep time.Duration) error {
	ms := strconv.FormatInt((keep + time.Millisecond - 1).Milliseconds(), 10)
	swapped, err := integer(s.evalCell(ctx, swapScript, name, from, to, ms))
	return ifZero(backend.ErrConflict, swapped, err)
}
