package postgres

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"regexp"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/stdlib"

	"github.com/dsync-go/dsync/backend"
	"github.com/dsync-go/dsync/internal/backendkit"
	"github.com/dsync-go/dsync/internal/sqlstore"
)

func init() {
	backend.Register("postgres", open)
	backend.Register("postgresql", open)
}

func open(ctx context.Context, url string) (backend.Backend, error) {
	parts, err := backendkit.SplitURL(url)
	if err != nil {
		return nil, err
	}
	config, err := configure(parts)
	if err != nil {
		return nil, err
	}
	config.OnNotice = noteCancelledWait
	servers := newHosts(config)
	var pooled bool
	err = servers.try(ctx, func(host *pgx.ConnConfig) error {
		conn, err := pgconn.ConnectConfig(ctx, &host.Config)
		if err == nil {
			pooled, err = isPooler(ctx, conn)
			conn.Close(ctx)
		}
		return err
	})
	if refusesOption(err) {
		return nil, backendkit.HideOptions(parts.Query, classify(err))
	}
	if err != nil {
		return nil, classify(err)
	}
	for _, host := range servers.configs {
		if pooled && host.DefaultQueryExecMode == pgx.QueryExecModeCacheStatement {
			host.DefaultQueryExecMode = pgx.QueryExecModeCacheDescribe // named statements need PgBouncer 1.21
		}
	}
	return sqlstore.Own(sql.OpenDB(servers), func(db *sql.DB) *Backend { return newOn(db, newShrinkingSource(db)) }), nil
}

// foreignTLS matches the names that other clients have for TLS options. pgx would
// log in, perhaps without TLS, and pass them to the server as settings.
var foreignTLS = regexp.MustCompile(`(?i)^((use|require)?_?(ssl|tls)[^.]*|cacert|cert|key)$`)

// configure leaves the hosts and options for pgx to read, so that the PG
// environment variables fill in what is missing, as they do for psql.
func configure(parts backendkit.URLParts) (*pgx.ConnConfig, error) {
	for host := range strings.SplitSeq(parts.Hosts, ",") {
		isSocket := strings.HasPrefix(strings.ToUpper(host), "%2F")
		if _, err := backendkit.HostPort(host, "5432"); err != nil && !isSocket {
			return nil, err
		}
	}
	if !strings.HasSuffix(parts.Path, "//") {
		parts.Path = strings.TrimSuffix(parts.Path, "/")
	}
	config, err := pgx.ParseConfig(parts.String())
	if err != nil { // its own text quotes the URL
		cause := cmp.Or(errors.Unwrap(err), errors.New("an option has a bad value"))
		return nil, backendkit.HideOptions(parts.Query, backendkit.BadURL("%w", cause))
	}
	for name := range config.RuntimeParams {
		if foreignTLS.MatchString(name) && name != "ssl_renegotiation_limit" { // the one such setting that a client may set
			return nil, backendkit.HideOptions(parts.Query,
				backendkit.BadURL("unknown option %.40q; ask for TLS with sslmode, sslrootcert, sslcert and sslkey", name))
		}
	}
	return config, nil
}

// shouldPing replaces pgx's rule, which is to ping a connection that has been idle
// for a second. That would double the round trips of a client that calls seldom.
// Reading from the socket is enough to find that the server has closed it.
func shouldPing(_ context.Context, p stdlib.ShouldPingParams) bool {
	return p.IdleDuration > time.Minute ||
		p.IdleDuration > time.Second && p.Conn.PgConn().CheckConn() != nil //nolint:staticcheck // its replacement is the ping
}
