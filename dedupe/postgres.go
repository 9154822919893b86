package dedupe

import (
	"context"

	"github.com/caddywebhooks/caddy-webhooks/internal/database"
)

// applyWrites makes a batch of writes in one statement, which is its own
// transaction: a node that freezes holds no lock. Rows are locked in key order,
// so nodes cannot deadlock. The time is the node's steady clock, as PostgreSQL's
// own would jump with its date.
//
// It returns the writes that were not applied, with the row in their way. That
// row is read as the statement began, so one that another node has made since
// comes back as a lease, and the caller asks again.
const applyWrites = `
	WITH wanted AS (
		SELECT * FROM unnest(?::bytea[], ?::bytea[], ?::bigint[], ?::bigint[], ?::bigint[])
		WITH ORDINALITY AS w (key, any_body, owner, target, ttl, place)
	), now AS MATERIALIZED (
		SELECT ?::bigint AS millis, set_config('synchronous_commit', CASE
			WHEN NOT ?::boolean THEN 'off'
			WHEN current_setting('synchronous_commit') = 'off' THEN 'on'
			ELSE current_setting('synchronous_commit') END, true)
	), applied AS (
		INSERT INTO inbound_ids AS kept (key, owner, target, expires)
		SELECT key, owner, target, CASE WHEN ttl = 0 THEN 0 ELSE millis + ttl END FROM wanted, now
		WHERE key = any_body OR NOT EXISTS (SELECT FROM inbound_ids i WHERE i.key = any_body AND i.owner = 0 AND i.expires > millis)
		ORDER BY key
		ON CONFLICT (key) DO UPDATE SET owner = excluded.owner, target = excluded.target, expires = excluded.expires
		WHERE kept.expires <= (SELECT millis FROM now) OR (kept.owner <> 0 AND excluded.owner IN (kept.owner, 0))
		RETURNING key
	)
	SELECT place, (
		SELECT target FROM inbound_ids i WHERE i.key IN (wanted.key, any_body) AND owner = 0 AND expires > (SELECT millis FROM now) LIMIT 1)
	FROM wanted WHERE key NOT IN (SELECT key FROM applied)`

type postgresServer struct {
	db      *database.DB
	sweeper *sweeper
}

func (p postgresServer) apply(ctx context.Context, writes []write, durable bool) ([]result, error) {
	n := len(writes)
	keys, anyBodies := make([][]byte, n), make([][]byte, n)
	owners, targets, ttls := make([]int64, n), make([]int64, n), make([]int64, n)
	results := make([]result, n)
	for i := range writes {
		w := &writes[i]
		keys[i], anyBodies[i] = w.key[:], w.anyBody[:]
		owners[i], targets[i], ttls[i] = w.owner, w.target, w.ttl.Milliseconds()
		results[i].applied = true
	}
	err := p.db.Read(ctx).Query(applyWrites, func(row database.Row) error {
		var place int
		var target *int64
		if err := row.Scan(&place, &target); err != nil {
			return err
		}
		results[place-1] = result{}
		if target != nil {
			results[place-1].standing = standing{completed: true, target: *target}
		}
		return nil
	}, keys, anyBodies, owners, targets, ttls, p.db.Now().UnixMilli(), durable)
	if !durable {
		p.sweeper.added(n)
	}
	return results, err
}

func (p postgresServer) forget(ctx context.Context, key Key) (bool, error) {
	first, last := key.Range()
	var deleted int64
	err := p.db.Write(ctx, func(tx *database.Tx) (err error) {
		deleted, err = tx.Changed(`DELETE FROM inbound_ids WHERE key BETWEEN ? AND ? AND owner = 0 AND expires > ?`,
			first, last, p.db.Now().UnixMilli())
		return err
	})
	return deleted > 0, err
}

func (p postgresServer) close() error {
	p.sweeper.stop()
	return nil
}
