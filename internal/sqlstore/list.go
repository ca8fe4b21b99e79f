package sqlstore

import (
	"context"
	"strings"

	"github.com/dsync-go/dsync/backend"
)

func (s *session) Keys(ctx context.Context, prefix string) ([]string, error) {
	return request(ctx, s, func(ctx context.Context) ([]string, error) { return s.keys(ctx, prefix) })
}

func (s *session) keys(ctx context.Context, prefix string) (keys []string, _ error) {
	// A range, since LIKE would give some bytes of the prefix a meaning.
	from, to := s.name(prefix), s.name(prefix+strings.Repeat("\xff", 513-len(prefix)))
	err := s.read(ctx, s.statement(`SELECT DISTINCT c.queue FROM dsync_claims c JOIN dsync_sessions s ON s.id = c.session
		WHERE c.queue >= ? AND c.queue < ? AND s.expires > {now}`, from, to).rows(func(row Scanner) error {
		var name []byte
		err := row.Scan(&name)
		keys = append(keys, s.key(name))
		return err
	}))
	return keys, err
}

func (s *session) Describe(ctx context.Context) (backend.Info, error) {
	return request(ctx, s, s.describe)
}

func (s *session) describe(ctx context.Context) (backend.Info, error) {
	info := backend.Info{Store: s.dialect.Name, Guarantees: append([]string{
		"Exclusion, first-in first-out order and rising tokens hold while the database keeps what it committed.",
		"Restoring a backup, or failing over to a replica that lags, can forget holders and take tokens back.",
	}, s.dialect.Guarantees...)}
	err := s.read(ctx, s.statement(s.dialect.Version).rows(into(&info.Version)))
	if err == nil {
		info.Warnings, err = s.unsafeSettings(ctx, false)
	}
	if !s.reserve.canKeep() {
		info.Warnings = append(info.Warnings,
			"The pool has one connection, so a slow query can hold up renewals and lose leases: call SetMaxOpenConns with 2 or more.")
	}
	return info, err
}
