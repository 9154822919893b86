package outbox

import (
	"context"
	"time"
)

// Stats describes an outbox's backlog. It is read from the table, so all nodes see the same values.
type Stats struct {
	// Lag is the age of the first row that is waiting to be published, or 0 if there is none.
	Lag     time.Duration
	BadRows int64
}

// Stats returns the outbox's current Stats. Its query uses the table's two partial indexes, so a large
// backlog does not slow it.
func (r *Relay) Stats(ctx context.Context) (s Stats, err error) {
	var seconds float64
	err = r.pool.QueryRow(ctx, r.table.sql(`SELECT
		coalesce((SELECT extract(epoch FROM clock_timestamp() - created_at)::float8 FROM {table} WHERE error IS NULL ORDER BY position LIMIT 1), 0),
		(SELECT count(*) FROM {table} WHERE error IS NOT NULL)`)).Scan(&seconds, &s.BadRows)
	s.Lag = time.Duration(max(seconds, 0) * float64(time.Second))
	return s, err
}
