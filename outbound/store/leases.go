package store

import (
	"context"
	"time"

	"github.com/caddywebhooks/caddy-webhooks/internal/database"
	"github.com/caddywebhooks/caddy-webhooks/outbound"
)

// In a cluster, one node at a time delivers to an endpoint. That is what makes
// its throttle and its concurrency hold for all nodes together.

// Lease takes the lease of an endpoint for owner, unless another has it. It
// runs for at least term from when Lease was called.
func (s *Store) Lease(ctx context.Context, endpoint, owner outbound.ID, term time.Duration) (got bool, err error) {
	err = s.db.Write(ctx, func(tx *database.Tx) error {
		// Neither statement waits for a lease that another node is making or renewing.
		// A lease that ends much later than a new one would is from before the date was set back.
		note := func(changed int64) { got = got || changed > 0 }
		got = false
		tx.ExecThen(note, `UPDATE leases SET owner = ?, expires = `+database.ServerMillis+` + ? WHERE endpoint = (
			SELECT endpoint FROM leases WHERE endpoint = ? AND (owner = ? OR expires - `+database.ServerMillis+` NOT BETWEEN 0 AND ?)
			FOR UPDATE SKIP LOCKED)`,
			owner, term.Milliseconds(), endpoint, owner, 2*term.Milliseconds())
		tx.ExecThen(note, `INSERT INTO leases (endpoint, owner, expires) SELECT ?::bigint, ?::bigint, `+database.ServerMillis+` + ?
			WHERE CASE WHEN EXISTS (SELECT 1 FROM leases WHERE endpoint = ?) THEN false ELSE pg_try_advisory_xact_lock(?) END
			ON CONFLICT DO NOTHING`,
			endpoint, owner, term.Milliseconds(), endpoint, endpoint)
		return nil
	})
	return got, err
}

// RenewLeases makes owner's leases of these endpoints run for term from now,
// and returns those that it still had.
func (s *Store) RenewLeases(ctx context.Context, endpoints []outbound.ID, owner outbound.ID, term time.Duration) (kept []outbound.ID, err error) {
	if len(endpoints) == 0 {
		return nil, nil
	}
	err = s.db.Write(ctx, func(tx *database.Tx) (err error) {
		kept, err = database.All(tx.Returning(), database.Column[outbound.ID],
			`UPDATE leases SET expires = `+database.ServerMillis+` + ? WHERE owner = ? AND `+s.db.In("endpoint")+` RETURNING endpoint`,
			term.Milliseconds(), owner, database.List(s.db, endpoints))
		return err
	})
	return kept, err
}

// EndLeases gives up owner's leases of these endpoints.
func (s *Store) EndLeases(ctx context.Context, endpoints []outbound.ID, owner outbound.ID) error {
	return s.db.Write(ctx, func(tx *database.Tx) error {
		tx.Exec(`UPDATE leases SET owner = 0, expires = 0 WHERE owner = ? AND `+s.db.In("endpoint"), owner, database.List(s.db, endpoints))
		return nil
	})
}
