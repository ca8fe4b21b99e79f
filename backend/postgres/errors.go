package postgres

import (
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/dsync-go/dsync/backend"
	"github.com/dsync-go/dsync/internal/sqlstore"
)

func classify(err error) error {
	// The text lists every attempt, and by default one without TLS follows a
	// refusal: only the last says why connecting failed.
	if _, ok := errors.AsType[*tls.CertificateVerificationError](err); ok || strings.HasSuffix(err.Error(), "server refused TLS connection") {
		return backend.Permanent(fmt.Errorf("check sslmode and sslrootcert: %w", err))
	}
	refusal, ok := errors.AsType[*pgconn.PgError](err)
	if !ok {
		return err
	}
	switch code := refusal.Code; {
	case code == "42P01":
		return backend.Permanent(fmt.Errorf("%w: %w", sqlstore.ErrNoTable, err))
	case code == "42P05" || code == "26000":
		return backend.Permanent(fmt.Errorf("behind a pooler, set default_query_exec_mode=cache_describe: %w", err))
	case code == "28000" && broke(err): // only the attempt in the clear was refused
		return err
	case strings.HasPrefix(code, "28") || strings.Contains(refusal.Message, "authentication failed"): // PgBouncer has no code for it
		return backend.Permanent(fmt.Errorf("check the PostgreSQL user name and password: %w", err))
	case strings.HasPrefix(code, "42") || strings.HasPrefix(code, "3D") || strings.HasPrefix(code, "3F"): // rights, database, schema
		return backend.Permanent(err)
	}
	return err
}

// broke reports whether the network failed any of the attempts that err lists,
// once it had reached a server.
func broke(err error) bool {
	if attempts, ok := errors.AsType[joined](err); ok {
		return slices.ContainsFunc(attempts.Unwrap(), broke)
	}
	if failure, ok := errors.AsType[*net.OpError](err); ok {
		return failure.Op != "dial"
	}
	return errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF)
}

type joined interface {
	error
	Unwrap() []error
}
