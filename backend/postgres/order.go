package postgres

import (
	"errors"
	"fmt"
	"strings"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/dsync-go/dsync/backend"
	"github.com/dsync-go/dsync/internal/sqlstore"
)

// Logical replication copies rows but not sequences. After a switch, a new claim
// could get a number below the holder's, and both would count as granted.
const (
	sequence = "pg_get_serial_sequence('dsync_claims', 'seq')::regclass"

	// keepOrder ends an insert, and fails its transaction if a new row is not the last
	// of its queue. xmax is 0 for a new row. Plain SQL can only raise an error by
	// making one, so it casts outOfOrder to a number. It looks only at greater numbers,
	// so as not to pass over the index entries of deleted claims.
	keepOrder = ` RETURNING CASE WHEN xmax = 0
		AND seq < (SELECT min(c.seq) FROM dsync_claims c WHERE c.queue = dsync_claims.queue AND c.seq > dsync_claims.seq)
		THEN ('` + outOfOrder + ` ' || seq::text)::bigint END`
	outOfOrder = "dsync claim out of order"

	// dsync does not move the sequence itself. Its user need not have the right to, and
	// setval cannot be made atomic against other clients' inserts.
	sequenceRemedy = "run ALTER TABLE dsync_claims ALTER COLUMN seq RESTART WITH N, where N is the Unix time in microseconds"
)

// classifyWithOrder is classify, and also explains the failures of keepOrder and
// of a number that the queue has already.
func classifyWithOrder(err error) error {
	refusal, ok := errors.AsType[*pgconn.PgError](err)
	if ok && (refusal.Code == "22P02" && strings.Contains(refusal.Message, outOfOrder) ||
		refusal.Code == "23505" && refusal.TableName == "dsync_claims") {
		return backend.Permanent(fmt.Errorf("%w, as after a restore or a switch by logical replication: %s", sqlstore.ErrOutOfOrder, sequenceRemedy))
	}
	return classify(err)
}
