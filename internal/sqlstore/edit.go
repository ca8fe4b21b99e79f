package sqlstore

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/dsync-go/dsync/backend"
	"github.com/dsync-go/dsync/internal/backendkit"
)

// Format 1 has no column for a version, so an edit changes the milliseconds of since.
// It adds 2 to them, modulo 1000. The lowest bit does not count, because MySQL flips it
// when an insert is repeated.

// A version is the state of a claim's row that an edit replaces.
type version struct {
	seq   int64 // 0 if the claim is not in its queue
	since int64 // without its lowest bit
	value string
}

func (v version) stamp() string { return fmt.Sprintf("%d %d %s", v.seq, v.since, v.value) }

func parseStamp(stamp string) (version, error) {
	seqText, rest, _ := strings.Cut(stamp, " ")
	sinceText, value, _ := strings.Cut(rest, " ")
	seq, err1 := strconv.ParseInt(seqText, 10, 64)
	since, err2 := strconv.ParseInt(sinceText, 10, 64)
	if errors.Join(err1, err2) != nil {
		return version{}, backendkit.ErrBadStamp
	}
	return version{seq, since, value}, nil
}

// Stamp implements [backend.Editor].
func (s *session) Stamp(ctx context.Context, r backend.Ref) (string, error) {
	return request(ctx, s, func(ctx context.Context) (string, error) {
		v, err := s.versionAfter(ctx, nil, r.ID)
		return v.stamp(), err
	})
}

// SetValue implements [backend.Editor]. It locks only the claim's row, by its primary key,
// so it cannot deadlock with a renewal, a removal or a reaping. It may change the row of
// an expired session, which no reader counts.
func (s *session) SetValue(ctx context.Context, c backend.Claim, stamp string) error {
	from, err := parseStamp(stamp)
	if err != nil {
		return err
	}
	_, err = request(ctx, s, func(ctx context.Context) (struct{}, error) {
		var changed int64
		name, since := s.name(c.Key), from.since/1000*1000+(from.since+2)%1000
		update := s.statement("UPDATE dsync_claims SET value = ?, since = ? WHERE queue = ? AND seq = ? AND session = ? AND since - since % 2 = ? AND value = ?",
			[]byte(c.Value), since, name, from.seq, s.id, from.since, []byte(from.value))
		update.Changed = &changed
		writes := []Statement{update}
		if s.dialect.Announce != "" {
			writes = append(writes, s.statement(s.dialect.Announce, editTag(name)))
		}
		_, err := s.versionAfter(ctx, writes, c.ID)
		if err == nil && changed == 0 {
			err = backend.ErrConflict
		}
		return struct{}{}, err
	})
	return err
}

// editTag returns the number that announces an edit in the named queue. It is negative,
// so no listener takes it for a claim's.
func editTag(name []byte) int64 { return -1 - int64(Hash(name)>>2) }

// versionAfter carries out writes, and then reads one of the session's claims. It returns
// [backend.ErrGone] if that has left its queue.
func (s *session) versionAfter(ctx context.Context, writes []Statement, id uint64) (version, error) {
	for ; ; writes = nil {
		var v version
		var remaining int64
		read := s.statement(`SELECT c.seq, c.since - c.since % 2, c.value, s.expires - {now}
			FROM dsync_claims c JOIN dsync_sessions s ON s.id = c.session WHERE c.session = ? AND c.id = ?`, s.id, int64(id))
		var value []byte
		err := s.run(ctx, nil, writes, []Statement{read.rows(into(&v.seq, &v.since, &value, &remaining))})
		switch v.value = string(value); {
		case err != nil || remaining > 0:
			return v, err
		case v.seq == 0:
			return v, backend.ErrGone
		}
		if err := s.reap(ctx, []int64{s.id}); err != nil {
			return v, err
		}
	}
}
