package dedupe

import (
	"context"
	"slices"

	"go.uber.org/zap"

	"github.com/caddywebhooks/caddy-webhooks/internal/database"
)

// applyWrites makes a batch of writes in one statement. That is a transaction of
// its own, or is sent with the commit: a node that freezes holds no lock. Rows are locked in key order,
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
	db          *database.DB
	sweeper     *sweeper
	completions *database.Batch[write]
}

func newPostgresServer(db *database.DB, log *zap.Logger) *postgresServer {
	p := &postgresServer{db: db, sweeper: startSweeper(db, log)}
	p.completions = &database.Batch[write]{Query: applyWrites, Args: func(writes []write) []any { return p.arguments(writes, true) }}
	return p
}

// arguments are those of applyWrites.
func (p *postgresServer) arguments(writes []write, durable bool) []any {
	n := len(writes)
	keys, anyBodies := make([][]byte, n), make([][]byte, n)
	owners, targets, ttls := make([]int64, n), make([]int64, n), make([]int64, n)
	for i := range writes {
		w := &writes[i]
		keys[i], anyBodies[i] = w.key[:], w.anyBody[:]
		owners[i], targets[i], ttls[i] = w.owner, w.target, w.ttl.Milliseconds()
	}
	return []any{keys, anyBodies, owners, targets, ttls, p.db.Now().UnixMilli(), durable}
}

func (p *postgresServer) apply(ctx context.Context, writes []write) ([]result, error) {
	results := slices.Repeat([]result{{applied: true}}, len(writes))
	err := p.db.Read(ctx).Query(applyWrites, func(row database.Row) error {
		var place int
		var target *int64
		if err := row.Scan(&place, &target); err != nil {
			return err
		}
		results[place-1] = result{}
		if target != nil {
			results[place-1].keyState = keyState{completed: true, target: *target}
		}
		return nil
	}, p.arguments(writes, false)...)
	p.sweeper.added(len(writes))
	return results, err
}

func (p *postgresServer) complete(ctx context.Context, writes []write) error {
	return p.db.WriteNew(ctx, func(tx *database.Tx) error {
		for _, w := range writes {
			if err := w.writeRecord(tx, p.db); err != nil {
				return err
			}
			p.completeIn(tx, w)
		}
		return nil
	})
}

func (p *postgresServer) completeIn(tx *database.Tx, w write) { p.completions.Add(tx, w) }

func (p *postgresServer) forget(ctx context.Context, key Key) (bool, error) {
	return deleteID(ctx, p.db, key)
}

// deleteID removes the completed keys of an id from inbound_ids, and reports whether it had any.
func deleteID(ctx context.Context, db *database.DB, key Key) (bool, error) {
	first, last := key.Range()
	var deleted int64
	err := db.Write(ctx, func(tx *database.Tx) (err error) {
		deleted, err = tx.Changed(`DELETE FROM inbound_ids WHERE key BETWEEN ? AND ? AND owner = 0 AND expires > ?`,
			first, last, db.Now().UnixMilli())
		return err
	})
	return deleted > 0, err
}

func (p *postgresServer) close() error {
	p.sweeper.stop()
	return nil
}
